import { toMerged } from 'es-toolkit';
import * as z from 'zod/mini';
import manifests from '../../../manifests/routing/policy.yaml';
import { failure } from '../../base/errors.js';
import { POLICY_HINT } from '../../kube/client/discovery.js';
import { MUTATING_POLICY } from '../../kube/kinds.js';
import { policyVersion, ROUTES_TO, ROUTING_LABEL } from '../../kube/routing-policy.js';
import { customisationShape } from '../settings/component.js';
import * as value from '../settings/values.js';
import { setting } from '../settings/values.js';
import { defineComponent } from './parts/descriptor.js';
import { load } from './parts/workload.js';

/** An admission policy that sets the `schedulerName` of new pods that want alignment to the stack's scheduler. */
export const routing = defineComponent({
  order: 4,
  appName: 'tasd-routing',
  shape: {
    enabled: setting('Adds routing to "all".', z.boolean(), false),
    namespaceSelector: setting('Labels of the namespaces whose pods are routed.', value.labels, {
      [ROUTING_LABEL]: 'enabled',
    }),
    ...customisationShape,
  },
  reads: [],
  optIn: true,
  needs: () => ['scheduler'],
  objects({ settings, profileName, facts, warn }) {
    const { policyGate: gate } = facts;
    if (gate?.known && !gate.value)
      throw failure(
        'Unsupported',
        'The API server has MutatingAdmissionPolicies turned off, so it would route no pod.',
        POLICY_HINT,
      );
    if (gate?.known === false)
      warn(
        "Not checked: whether the API server's feature gate for routing is on. The user may not get /metrics.",
      );
    const apiVersion = policyVersion(facts.serverMinor ?? facts.platform.minor);
    const expression = `Object{spec: Object.spec{schedulerName: ${JSON.stringify(profileName)}}}`;
    const fields = {
      metadata: { annotations: { [ROUTES_TO]: profileName } },
      spec: {
        matchConstraints: { namespaceSelector: { matchLabels: settings.namespaceSelector } },
        mutations: [{ patchType: 'ApplyConfiguration', applyConfiguration: { expression } }],
      },
    };
    return load(manifests).map((object) => ({
      ...(object.kind === MUTATING_POLICY.kind ? toMerged(object, fields) : object),
      apiVersion,
    }));
  },
});
