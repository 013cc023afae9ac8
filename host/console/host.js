// Asks the host.

const PATIENCE_MS = 30_000;

/** The host answered, and said no. */
export class Refusal extends Error {}

export async function askText(path, body = {}) {
  const response = await fetch(path, {
    method: "POST",
    headers: { "windlass-command": "1", "content-type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const text = await response.text();
  if (!response.ok) throw response.status < 500 ? new Refusal(text) : new Error(text);
  return text;
}

export async function ask(path, body) {
  return JSON.parse(await askText(path, body));
}
