// How the build and the npm package agree on the bundles of the commands.

/** A CommonJS file as a script, since Node 20 keeps bytecode only for scripts. */
export function asFunction(source: string): string {
  return `(function (module, require) {${source}\n})`;
}

/** Bytecode suits only the V8 that made it, so its name says which. */
export function bytecodeFileOf(bundle: string): string {
  return `${bundle}-${process.versions.v8}.bytecode`;
}
