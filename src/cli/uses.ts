// Lists of settings for the `uses` field of a command.
// The parser does not load the config's schema, so placeholders stand for the names of its sections.

export const EACH_COMPONENT = '<component>';
export const EACH_UPDATER = '<updater>';
/** Each section that the components share, such as `images`. */
export const EACH_SHARED = '<shared>';

export const CONNECTION = [
  'cluster.kubeconfig',
  'cluster.context',
  'cluster.as',
  'cluster.asGroups',
  'wait.timeout',
];
export const STACK = [
  'cluster.platform',
  'cluster.distribution',
  'components',
  'extra',
  'pools',
  EACH_SHARED,
  EACH_COMPONENT,
];
export const DEPLOYING = [...CONNECTION, ...STACK, 'wait', 'deploy', 'protect', 'history'];

/** The settings that say which components, nodes or namespaces a run reaches. */
export const CONFINING = [
  'components',
  'pools',
  'deploy.canary',
  'remove.keepTopology',
  'updater.nodeSelector',
  `${EACH_COMPONENT}.nodeSelector`,
  `${EACH_COMPONENT}.namespace`,
];
