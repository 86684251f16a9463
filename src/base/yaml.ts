import yaml from 'js-yaml';

// Kubernetes reads YAML 1.1, where 1_000 and 1e3 are numbers. Declaring them a type makes js-yaml quote them.
const numberLike = new yaml.Type('!number-like', {
  kind: 'scalar',
  resolve: (text: string) => /^[-+]?(0[xob][\da-f_]+|([\d_]*\.)?[\d_]+\.?(e[-+]?\d+)?)$/i.test(text),
});
const schema = yaml.DEFAULT_SCHEMA.extend({ implicit: [numberLike] });

/** YAML in which every string reads back as that string, in tasd and in kubectl. */
export function toYaml(value: unknown, options: { sortKeys?: boolean; flowLevel?: number } = {}): string {
  return yaml.dump(value, { schema, noRefs: true, lineWidth: -1, ...options });
}
