import { execFileSync, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { basename, dirname } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { eventually, freePort, listen } from '../../cluster/processes.js';
import { findPrograms, PROGRAMS } from '../../cluster/programs.js';
import { installTool } from '../../cluster/tools.js';
import { scratch } from '../files.js';

const { folder, file } = scratch();
let caches = 0;
const withoutConda = () => ({ PATH: folder, XDG_CACHE_HOME: `${folder}/cache-${caches++}` });

/** Serves stand-ins under the paths of the official releases, with their checksums or with wrong ones. */
async function serveReleases(honest: boolean) {
  const sum = (bytes: Buffer) =>
    createHash('sha256')
      .update(honest ? bytes : 'other')
      .digest('hex');
  const platform = `linux-${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const server = createServer(({ url = '' }, response) => {
    const [, project = '', version = ''] = url.split('/');
    if (project === 'kubernetes')
      return response.end(url.endsWith('.sha256') ? sum(Buffer.from(url.slice(0, -7))) : url);
    const path =
      {
        etcd: `etcd-${version}-${platform}/etcd`,
        prometheus: `prometheus-${version.slice(1)}.${platform}/promtool`,
      }[project] ?? `${platform}/helm`;
    const [name, packed] = [dirname(path), `${folder}/${project}.tgz`];
    if (!existsSync(packed)) {
      mkdirSync(`${folder}/${name}`);
      file(`${basename(path)} itself`, path);
      execFileSync('tar', ['-czf', packed, name], { cwd: folder });
    }
    const archive = readFileSync(packed);
    if (url.endsWith('.tar.gz')) return response.end(archive);
    const listed = project === 'helm' ? basename(url, '.sha256sum') : `${name}.tar.gz`;
    return response.end(`0000  other.zip\n${sum(archive)}  ${listed}\n`);
  });
  onTestFinished(() => void server.close());
  const base = `http://127.0.0.1:${await listen(server)}`;
  return {
    kubernetes: `${base}/kubernetes`,
    etcd: `${base}/etcd`,
    helm: `${base}/helm`,
    prometheus: `${base}/prometheus`,
  };
}

test('without conda, the official releases are downloaded', async () => {
  const bin = await findPrograms(withoutConda(), await serveReleases(true));
  expect(readFileSync(`${bin}/etcd`, 'utf8')).toBe('etcd itself');
  expect(readFileSync(`${bin}/kubectl`, 'utf8')).toMatch(
    /^\/kubernetes\/v1\.\d+\.\d+\/bin\/linux\/\w+\/kubectl$/,
  );
});

test('a wrong checksum fails, and says how else to get the programs', async () => {
  await expect(findPrograms(withoutConda(), await serveReleases(false))).rejects.toThrow(
    /checksum .* does not match.*Install micromamba, or set TASD_TEST_PROGRAMS/,
  );
});

test.each([
  ['helm-3', 'helm'],
  ['promtool', 'promtool'],
] as const)(
  'without conda and apt, %s is downloaded, unless its checksum is wrong',
  async (tool, program) => {
    const env = withoutConda();
    await expect(installTool(tool, env, await serveReleases(false))).rejects.toThrow(
      /checksum .* does not match/,
    );
    const bin = await installTool(tool, env, await serveReleases(true));
    expect(readFileSync(`${bin}/${program}`, 'utf8')).toBe(`${program} itself`);
  },
);

test('a folder that is named is used, if it has every program', async () => {
  await expect(findPrograms({ TASD_TEST_PROGRAMS: folder })).rejects.toThrow('lacks etcd');
  for (const name of PROGRAMS) symlinkSync(process.execPath, `${folder}/${name}`);
  expect(await findPrograms({ TASD_TEST_PROGRAMS: folder })).toBe(folder);
});

test('a daemon ends even if the process that started it is killed', async () => {
  const program = file(`#!/bin/sh\necho $$ > ${folder}/pid\nexec sleep 600\n`, 'daemon');
  execFileSync('chmod', ['+x', program]);
  const script = `import { startDaemon } from './test/cluster/processes.ts'; startDaemon('${program}', {}, '${folder}/log');`;
  const parent = spawn(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script]);
  const pid = await eventually(
    () => existsSync(`${folder}/pid`) && readFileSync(`${folder}/pid`, 'utf8').trim(),
  );
  expect(existsSync(`/proc/${pid}`)).toBe(true);
  parent.kill('SIGKILL');
  await once(parent, 'exit');
  await eventually(() => !existsSync(`/proc/${pid}`));
});

test('a port is handed out once, also across processes and while nothing listens on it', async () => {
  const mine = [await freePort(), ...(await Promise.all([freePort(), freePort()]))];
  const script = `import { freePort } from './test/cluster/processes.ts'; process.stdout.write(String(await freePort()));`;
  const theirs = execFileSync(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script]);
  expect(new Set([...mine, Number(theirs)].filter((port) => port > 0)).size).toBe(4);
});
