import { uniq } from 'es-toolkit';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import * as z from 'zod/mini';
import { failure, findingsOf, messageOf, usageError } from '../base/errors.js';
import { errorsIn } from '../base/finding.js';
import { nameSome, sentence } from '../base/text.js';
import { checkOptions, optionsSchema } from '../stack/command/check-options.js';
import { names, onOff, SHARED } from '../stack/command/options.js';
import { requestOf } from '../stack/command/request.js';
import { duration, text } from '../stack/settings/values.js';
import { checkOnce, repeatChecks, type StatusOptions } from './status.js';
import { metricsOf, type StatusMetricsInput } from './status/metrics.js';

export interface ServeOptions extends Omit<StatusOptions, 'from'> {
  /** HOST:PORT, or :PORT for every address. */
  readonly address: string;
  /** The pause between two checks. The default is 30s. */
  readonly interval?: string;
}

export const SERVE_OPTIONS = optionsSchema<ServeOptions>('serve')({
  ...SHARED,
  address: text,
  interval: z.optional(duration),
  pools: names,
  skipKubelets: onOff,
});

function parseAddress(address: string): { host?: string; port: number } {
  const [, bracketed, name, port] = /^(?:(?:\[([^\]]+)\]|([^:]*)):)?(\d{1,5})$/.exec(address) ?? [];
  if (!port || Number(port) > 65_535)
    throw usageError(`--serve cannot be "${address}".`, 'Write it like :9090 or 127.0.0.1:9090.');
  return { host: bracketed ?? (name || undefined), port: Number(port) };
}

/** Checks again and again, and serves the last result at /metrics until `signal` ends it. */
export async function serve(options: ServeOptions): Promise<void> {
  options = checkOptions(SERVE_OPTIONS, options);
  const request = requestOf(options);
  const { address, interval = '30s' } = options;
  const { signal = new AbortController().signal, onEvent } = request;
  const listening = parseAddress(address);
  const say = (message: string) => onEvent?.({ type: 'info', message });
  // The checks' notes and warnings are dropped. A log that repeats itself with each check would hide the changes.
  const check = () =>
    checkOnce(
      { ...request, onEvent: (event) => /^(context|request)$/.test(event.type) && onEvent?.(event) },
      options,
    );
  // A later check that throws must not end the server. Even the kubeconfig may be gone for a moment.
  const checkAgain = (): Promise<StatusMetricsInput> =>
    check().catch((error: unknown) => ({
      ok: false,
      errors: findingsOf(error),
      components: [],
      findings: [],
    }));
  const first = check();
  let metrics = first.then(metricsOf, () => '');
  const { createServer } = await import('node:http');
  const server = createServer(({ url = '' }, response) => {
    const [path] = url.split('?');
    if (path === '/metrics')
      void metrics.then((text) =>
        response.setHeader('content-type', 'text/plain; version=0.0.4; charset=utf-8').end(text),
      );
    else response.writeHead(path === '/healthz' ? 200 : 404).end();
  });
  try {
    await once(server.listen(listening), 'listening').catch((error: unknown) => {
      throw failure(
        'CannotListen',
        `Cannot listen on ${address}: ${sentence(messageOf(error))}`,
        'Choose another address.',
      );
    });
    const bound = server.address() as AddressInfo;
    say(
      `Serving http://${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}/metrics.`,
    );
    let said = '';
    for await (const report of repeatChecks(await first, checkAgain, interval, signal)) {
      if (signal.aborted) break;
      metrics = Promise.resolve(metricsOf(report));
      const reasons = uniq(errorsIn(report.findings).map(({ reason }) => reason));
      const state = report.errors[0]
        ? `The check failed. ${report.errors[0].message}`
        : report.ok
          ? 'The stack is healthy.'
          : `The stack is not healthy: ${nameSome(reasons)}.`;
      if (state !== said) say((said = state));
    }
  } finally {
    server.close().closeAllConnections();
  }
}
