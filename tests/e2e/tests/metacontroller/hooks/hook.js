// Serves `controllers.yaml`, as `hook.py` does.

const http = require("http");

const child = (kind, name, fields) => ({ apiVersion: "v1", kind, metadata: { name }, ...fields });

const hooks = {
  "/flock": ({ parent: { metadata, spec, status }, children, related, finalizing }) => {
    const { name, namespace } = metadata;
    if (finalizing) {
      const farewell = children["ConfigMap.v1"][`${namespace}/farewell`];
      return { children: [child("ConfigMap", "farewell")], finalized: "said" in (farewell?.data ?? {}) };
    }
    const pod = { containers: [{ name: "bird", image: spec.image, resources: { requests: { cpu: "0.5" } } }] };
    const data = { text: spec.text, food: Object.keys(related["Secret.v1"]).join(), zoo: process.env.ZOO };
    return {
      children: [
        child("ConfigMap", name, { data }),
        child("Secret", name, { stringData: { text: spec.text } }),
        child("ServiceAccount", name, { imagePullSecrets: [{ name: spec.text }] }),
        ...Array.from({ length: spec.count }, (_, index) => child("Pod", `${name}-${index}`, { spec: pod })).reverse(),
      ],
      status: { text: spec.text, song: spec.song, echo: status?.song },
      resyncAfterSeconds: spec.resync,
    };
  },
  "/customize": () => ({
    relatedResources: [{ apiVersion: "v1", resource: "secrets", labelSelector: { matchLabels: { food: "yes" } } }],
  }),
  "/tag": async ({ object, attachments, finalizing }) =>
    finalizing
      ? { labels: { tagged: null }, finalized: Object.keys(attachments["ConfigMap.v1"]).length === 0 }
      : { labels: { tagged: "yes" }, attachments: [child("ConfigMap", `${object.metadata.name}-tag`)] },
};

http
  .createServer((request, response) => {
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", async () => {
      response.end(JSON.stringify(await hooks[request.url](JSON.parse(Buffer.concat(chunks)))));
    });
  })
  .listen(80);
