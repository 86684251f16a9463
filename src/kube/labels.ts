export const MANAGED_BY = 'app.kubernetes.io/managed-by';
export const NAME_LABEL = 'app.kubernetes.io/name';
export const COMPONENT_LABEL = 'app.kubernetes.io/component';
export const STACK_LABEL = 'app.kubernetes.io/part-of';
export const STACK_NAME = 'topology-aware-scheduling';

export function recommendedLabels(name: string, component: string): Record<string, string> {
  return {
    [NAME_LABEL]: name,
    'app.kubernetes.io/instance': `tasd-${component}`,
    [COMPONENT_LABEL]: component,
    [STACK_LABEL]: STACK_NAME,
    [MANAGED_BY]: 'tasd',
  };
}
