// eslint-disable-next-line @typescript-eslint/triple-slash-reference -- The build of the types sees only what this file reaches.
/// <reference path="./stack/yaml-modules.d.ts" />
export { Failure, type Problem, UsageError } from './base/problem.js';
export type { ComponentWord } from './config/components.js';
export type { Config, ConfigInput } from './config/config.js';
export { readConfig } from './config/load.js';
export type { Action, ObjectResult, RunEvent } from './engine/report.js';
export type { KubeObject } from './kube/objects.js';
export type { ChangeReport } from './operations/change-report.js';
export { deploy } from './operations/deploy.js';
export { explain, type ExplainOptions, type ExplainReport } from './operations/explain.js';
export { plan, type PlanOptions } from './operations/plan.js';
export { remove, type RemoveOptions } from './operations/remove.js';
export { render } from './operations/render.js';
export type { StackOptions } from './operations/request.js';
export type { Options, Report } from './operations/session.js';
export { status, type StatusReport } from './operations/status.js';
export { validate, type ValidateOptions, type ValidateReport } from './operations/validate.js';
