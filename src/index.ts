export { deploy } from './operations/deploy.js';
export { plan } from './operations/plan.js';
export { remove } from './operations/remove.js';
export { render } from './operations/render.js';
