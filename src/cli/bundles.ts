// The build writes the commands' bundles and the npm package loads them. Both use these helpers, so that they agree.

/** Wraps a CommonJS file so that it runs as a script, since Node 20 keeps bytecode only for scripts. */
export function asFunction(source: string): string {
  return `(function (module, require) {${source}\n})`;
}

/** The name of a bundle's bytecode file. It holds V8's version, since bytecode suits only the V8 that made it. */
export function bytecodeFileOf(bundle: string): string {
  return `${bundle}-${process.versions.v8}.bytecode`;
}
