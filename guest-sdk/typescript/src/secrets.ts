// Secrets that are made once and from then on read back from the parent's children.

import type { Host } from "./context.js";
import type { Resource } from "./kind.js";
import { Child, Stalled, type ChildOptions } from "./response.js";
import { decode } from "./utf8.js";

/** A Secret's `data`, in base64. */
export type SecretData = Record<string, string>;

export interface Password {
  readonly value: string;
  /** The Secret, to list among the children. */
  readonly child: Child;
}

export interface Certificate {
  /** The certificate, without its key. */
  readonly pem: string;
  /** `tls.crt`, `tls.key` and `ca.crt`, in base64. */
  readonly data: SecretData;
  /** The Secret, to list among the children. */
  readonly child: Child;
}

export interface CertificateOptions {
  /** Its life, 7 to 36500. */
  days?: number;
}

export interface Renewal {
  commonName: string;
  days: number;
  names?: readonly string[];
  issuer?: SecretData;
  current?: SecretData | undefined;
}

const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
const passwordLength = 32;

export function password(host: Host, name: string, guards: readonly string[]): Password {
  const current = stored(host, name);
  const encoded = current ? current.password : btoa(drawPassword());
  if (!encoded) throw new Stalled("SecretDamaged", `the Secret ${name} has no password`);
  return {
    // Stored bytes that are not UTF-8 fail only the plugin that asks for them as text.
    get value() {
      return textOf(name, encoded);
    },
    child: secret(name, "Opaque", { password: encoded }, { wave: -1, guards }),
  };
}

export function authority(
  host: Host,
  name: string,
  guards: readonly string[],
  options?: CertificateOptions,
): Certificate {
  return renewed(host, { commonName: name, days: options?.days ?? 3650 }, { wave: -2, guards });
}

export function certificate(
  host: Host,
  name: string,
  issuer: Certificate,
  names: readonly string[],
  options?: CertificateOptions,
): Certificate {
  return renewed(host, { commonName: name, days: options?.days ?? 90, names, issuer: issuer.data }, { wave: -1 });
}

function renewed(host: Host, request: Renewal, options: ChildOptions): Certificate {
  const name = request.commonName;
  const data = host.renew({ ...request, current: stored(host, name) });
  return { pem: textOf(name, data["tls.crt"] ?? ""), data, child: secret(name, "kubernetes.io/tls", data, options) };
}

function stored(host: Host, name: string): SecretData | undefined {
  const secrets = host.children("v1", "Secret") as Resource<{ data?: SecretData | null }>[];
  const found = secrets.find(({ metadata }) => metadata.name === name);
  return found && (found.data ?? {});
}

function secret(name: string, type: string, data: SecretData, options: ChildOptions): Child {
  return new Child({ apiVersion: "v1", kind: "Secret", metadata: { name }, type, data }, options);
}

function drawPassword(): string {
  let drawn = "";
  while (drawn.length < passwordLength) {
    // Two of the 64 values of six bits name no character. Skipping them leaves the others equally likely.
    for (const byte of crypto.getRandomValues(new Uint8Array(passwordLength))) drawn += alphabet.charAt(byte & 63);
  }
  return drawn.slice(0, passwordLength);
}

function textOf(name: string, base64: string): string {
  try {
    return decode(Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)));
  } catch {
    throw new Stalled("SecretDamaged", `the Secret ${name} holds something other than UTF-8`);
  }
}
