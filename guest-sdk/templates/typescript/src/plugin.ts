// Keeps a ConfigMap for each Greeting.

import { controller, customResource, kind, plugin, readyColumn } from "windlass-sdk";

const greetings = customResource({
  apiVersion: "new-plugin.example.com/v1alpha1",
  kind: "Greeting",
  spec: {
    properties: { name: { type: "string", description: "Whom to greet." } },
    required: ["name"],
  },
  status: { properties: { message: { type: "string" } } },
  columns: [{ name: "Message", type: "string", jsonPath: ".status.message" }, readyColumn],
});

const greeter = controller({
  name: "greeting",
  parent: greetings,
  children: [kind("v1", "ConfigMap")],
  reconcile(greeting) {
    const message = `Hello, ${greeting.spec.name}!`;
    const configMap = {
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name: greeting.metadata.name },
      data: { message },
    };
    return { children: [configMap], status: { message } };
  },
});

export default plugin({ name: "new-plugin", version: "0.1.0", controllers: [greeter] });
