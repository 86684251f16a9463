// Every component, one line each. registry.ts derives from these exports the sections of tasd.yaml, the components'
// names on the command line, and the deploy order.
export { api } from './api.js';
export { nfd } from './nfd.js';
export { routing } from './routing.js';
export { rte } from './rte.js';
export { scheduler } from './scheduler.js';
