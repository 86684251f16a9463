import type { Api } from './client/api.js';

export function minorOf(version: string): number {
  return Number(/^v?\d+\.(\d+)/.exec(version)?.[1]);
}

export async function serverVersion(api: Api): Promise<string> {
  return (await api.read<{ gitVersion: string }>('/version', "read the server's version")).gitVersion;
}
