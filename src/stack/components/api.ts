import crd from '../../../manifests/api/crd.yaml';
import { customisationShape } from '../settings/component.js';
import { defineComponent } from './parts/descriptor.js';
import { load } from './parts/workload.js';

/** The NodeResourceTopology CRD. */
export const api = defineComponent({
  order: 0,
  appName: 'noderesourcetopology-api',
  shape: customisationShape,
  reads: [],
  needs: () => [],
  objects: () => load(crd),
});
