/** The build turns a YAML file into its documents. */
declare module '*.yaml' {
  const documents: readonly unknown[];
  export default documents;
}
