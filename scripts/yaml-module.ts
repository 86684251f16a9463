import yaml from 'js-yaml';

/** A module whose default export is the documents of a YAML file, so that nothing parses it at run time. */
export function yamlModule(text: string): string {
  return `export default JSON.parse(${JSON.stringify(JSON.stringify(yaml.loadAll(text)))});`;
}
