// Runs a container image as a Deployment behind a Service.

import { controller, customResource, kind, plugin, readyColumn } from "windlass-sdk";

const myApps = customResource({
  apiVersion: "myapp.example.com/v1alpha1",
  kind: "MyApp",
  spec: {
    properties: {
      image: { type: "string", minLength: 1, description: "The container image." },
      replicas: { type: "integer", format: "int32", minimum: 0, description: "How many Pods run." },
      port: { type: "integer", minimum: 1, maximum: 65535, description: "The container's and the Service's port." },
    },
    required: ["image", "port", "replicas"],
  },
  status: { properties: { readyReplicas: { type: "integer", format: "int32" } } },
  columns: [
    { name: "Image", type: "string", jsonPath: ".spec.image" },
    { name: "Replicas", type: "integer", jsonPath: ".spec.replicas" },
    { name: "Ready Replicas", type: "integer", jsonPath: ".status.readyReplicas" },
    readyColumn,
  ],
});

const deployments = kind<{ status?: { readyReplicas?: number } }>("apps/v1", "Deployment");

const myApp = controller({
  name: "myapp",
  parent: myApps,
  children: [{ ...deployments, fields: ["/status/readyReplicas"], omitEmpty: true }, kind("v1", "Service")],
  reconcile({ metadata: { name }, spec: { image, replicas, port } }, context) {
    const labels = { myapp: name };
    const container = { name: "app-container", image, ports: [{ containerPort: port }] };
    const deployment = {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata: { name: `${name}-deployment`, labels },
      spec: {
        replicas,
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { containers: [container] } },
      },
    };
    const service = {
      apiVersion: "v1",
      kind: "Service",
      metadata: { name: `${name}-service`, labels },
      spec: { type: "ClusterIP", selector: labels, ports: [{ name: "http", port, targetPort: port }] },
    };
    const readyReplicas = context.child(deployments, deployment.metadata.name)?.status?.readyReplicas ?? 0;
    return { children: [deployment, service], status: { readyReplicas } };
  },
});

export default plugin({ name: "myapp", version: "0.1.0", controllers: [myApp] });
