import { parse } from "../json.js";
import { failure } from "../response.js";
import { beginCall } from "./globals.js";

/** Makes an export of the type `func(json) -> result<json, problem>`. */
export function answer(respond: (request: unknown) => object): (request: string) => string {
  return (request) => {
    beginCall();
    try {
      return JSON.stringify(respond(parse(request)));
    } catch (error) {
      throw Object.assign(new Error(), { payload: problemOf(failure(error)) });
    }
  };
}

/** The bindings trap on text that was cut in the middle of a character. */
export function problemOf({ reason, message }: { reason: string; message: string }): object {
  return { reason: reason.toWellFormed(), message: message.toWellFormed() };
}
