/**
 * Write Windlass plugins: a plain function from a parent object to the children it should have.
 * The default export of the project's `src/plugin.ts` is a plugin, or a function from the config to one.
 */

export type {
  Context,
  HttpRequest,
  HttpResponse,
  Phase,
  Query,
  RejectedWrite,
  ServedKind,
  ServerVersion,
} from "./context.js";
export { conversion } from "./conversion.js";
export type { Conversion, Converted } from "./conversion.js";
export { customResource, readyColumn } from "./crd.js";
export type { Column, CustomResource, CustomResourceOptions, FromSchema, Rule, Schema } from "./crd.js";
export { Int64 } from "./json.js";
export { kind } from "./kind.js";
export type { Desired, Kind, KindOptions, LabelSelector, ObjectMeta, Resource, Verb } from "./kind.js";
export type { Packed } from "./packed.js";
export { controller, plugin } from "./plugin.js";
export type { AsyncHandler, Controller, Handler, Plugin } from "./plugin.js";
export { child, keep, Problem, referenceTo, Retry, Stalled, Waiting } from "./response.js";
export type { Child, ChildOptions, Event, Reference, Response, Update, Write } from "./response.js";
export type { Certificate, CertificateOptions, Password } from "./secrets.js";
export { webhook } from "./webhook.js";
export type { Admission, FieldError, Findings, User, Webhook } from "./webhook.js";
