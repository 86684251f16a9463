import * as z from 'zod/mini';
import { COMPONENT_NAMES, COMPONENT_SECTIONS } from '../components/registry.js';
import { extraSetting } from '../settings/component.js';
import { poolSchema } from '../settings/pool.js';
import { clusterShape, sharedShape } from '../settings/shared.js';
import * as value from '../settings/values.js';
import { about, optional, section, setting, toggle } from '../settings/values.js';

export const API_VERSION = 'tasd/v1';

export const configSchema = z.strictObject({
  apiVersion: about('The version of this format.', z.enum([API_VERSION])),
  kind: about('What this file is.', z.enum(['Config'])),
  protect: optional(
    'Refuse a later deploy that gives no config file. It is on for a config that came from a file, or has pools.',
    z.boolean(),
  ),
  components: optional(
    'What `all` means.',
    z.array(z.enum([...COMPONENT_NAMES, 'topology-updater'])).check(z.minLength(1)),
  ),
  history: section({
    keep: setting(
      'How many revisions are kept, besides the last good one.',
      z.int().check(z.gte(1), z.lte(100)),
      10,
    ),
  }),
  cluster: section({
    kubeconfig: optional('The kubeconfig file.', value.text),
    context: optional('The context in it.', value.text),
    as: optional('The user to impersonate.', value.text),
    asGroups: optional('The groups to impersonate.', z.array(value.text).check(z.minLength(1))),
    ...clusterShape,
  }),
  wait: section({
    enabled: toggle('Wait until objects are ready, or gone.'),
    timeout: setting('One deadline for the run; 0 for none.', value.duration, '5m'),
    interval: setting('How often to poll where a watch is forbidden.', value.duration, '2s'),
    maxUnready: setting('How many nodes may stay without a ready updater.', value.portion, '0'),
  }),
  deploy: section({
    atomic: toggle('Undo the run if it fails or is interrupted.'),
    adopt: toggle('Take over an earlier install.'),
    forceConflicts: toggle('Take back fields that others changed.'),
    recreate: toggle('Delete and create an object whose immutable field changes.'),
    replaceUpdater: toggle("Remove tasd's other updater."),
    allowEmpty: toggle('Accept an updater that matches no node.'),
    allowReboot: toggle('Allow a MachineConfig change, which reboots nodes.'),
    canary: optional('Try a changed updater on this many nodes first.', value.portion),
    canarySoak: setting('How long the canary must stay healthy.', value.duration, '5s'),
  }),
  remove: section({
    adopt: toggle('Also remove an earlier install.'),
    force: toggle('Delete the CRD even though it is in use.'),
    keepTopology: toggle('Keep the NodeResourceTopology objects and their CRD.'),
    allowReboot: toggle('Allow deleting a MachineConfig, which reboots nodes.'),
  }),
  ...sharedShape,
  extra: extraSetting('More objects, as with --extra.'),
  ...COMPONENT_SECTIONS,
  pools: optional('An updater for each group of nodes, by name.', z.record(value.namespaceName, poolSchema)),
});
