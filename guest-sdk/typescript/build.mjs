// `windlass build` runs this in a project: node build.mjs WIT_FOLDER OUTPUT
import { componentize } from "componentize-qjs";
import { formatMessages, transform } from "esbuild";
import { writeFile } from "node:fs/promises";
import { isBuiltin } from "node:module";
import { join } from "node:path";
import process from "node:process";
import { bundle } from "./src/bundle/index.mjs";
import { nodeModulesAdvice } from "./src/bundle/node-modules.mjs";

const [wit = "", output = ""] = process.argv.slice(2);

/**
 * @param {"error" | "warning"} kind
 * @param {import("esbuild").Message[]} messages
 */
async function report(kind, messages) {
  // esbuild's own advice is to change its options, which an author cannot do.
  const advised = messages.map((message) => {
    const missing = /^Could not resolve "(.*)"$/.exec(message.text)?.[1] ?? "";
    return isBuiltin(missing) ? { ...message, notes: [{ text: nodeModulesAdvice }] } : message;
  });
  process.stderr.write((await formatMessages(advised, { kind, color: process.stderr.isTTY })).join(""));
}

/** @param {Error & { errors?: import("esbuild").Message[] }} error */
async function fail(error) {
  if (error.errors) await report("error", error.errors);
  else process.stderr.write(`${error.message}\n`);
  return process.exit(1);
}

// QuickJS has no source of randomness, so the SDK asks the host for it.
const world = "world typescript { include webhook-plugin; import wasi:random/random@0.2.12; }";
await writeFile(join(wit, "typescript.wit"), world);

const { script, warnings } = await bundle(process.cwd()).catch(fail);
await report("warning", warnings);
// The engine keeps the text of every function. Names stay, for the sake of stacks.
const { code } = await transform(script, { target: "es2023", minifyWhitespace: true });
const { component } = await componentize({ witPath: wit, world: "typescript", jsSource: code, sync: true }).catch(fail);
await writeFile(output, component);
