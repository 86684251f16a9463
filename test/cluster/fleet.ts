import type { ControlPlane } from './control-plane.js';

/** A kubeconfig with a context for each of these control planes. `server` and `user` replace its own. */
export function fleetKubeconfig(
  contexts: Record<string, { plane: ControlPlane; server?: string; user?: object }>,
): object {
  const entries = Object.entries(contexts);
  return {
    apiVersion: 'v1',
    kind: 'Config',
    contexts: entries.map(([name]) => ({ name, context: { cluster: name, user: name } })),
    clusters: entries.map(([name, { plane, server = plane.server }]) => ({
      name,
      cluster: { server, 'certificate-authority-data': btoa(plane.ca.cert) },
    })),
    users: entries.map(([name, { plane, user = { token: plane.tokens.admin } }]) => ({ name, user })),
  };
}
