// Joins the versions of a kind in one CRD.

import type { Conversion } from "./conversion.js";
import type { Definition } from "./crd.js";
import { sameObjects, type Kind } from "./kind.js";
import { Stalled } from "./response.js";

/** The CRD of `kind`, with every version of it that is in `declared`, in that order. */
export function definitionOf(kind: Kind, declared: Kind[], conversions: Conversion[]): object | undefined {
  const versions = declared
    .filter((one) => one.crd && sameObjects(one, kind))
    .filter((one, index, all) => all.findIndex(({ crd }) => crd === one.crd) === index);
  const [first, second] = versions;
  if (!first || !second) return kind.crd;

  const refuse = (why: string) => new Stalled("InvalidVersions", `${kind.kind} ${why}`);
  const hub = conversions.find((one) => sameObjects(one.hub, kind))?.hub;
  const stored = versions.filter((one) => one.storage);
  if (stored.length > 1) throw refuse("has more than one version marked for storage");
  const storage = (stored[0] ?? hub ?? first).apiVersion;
  const crd = first.crd as Definition;
  const specs = versions.map(({ apiVersion, crd: own }, index) => {
    const { spec } = own as Definition;
    if (versions.findIndex((one) => one.apiVersion === apiVersion) < index) throw refuse(`has ${apiVersion} twice`);
    if (spec.scope !== crd.spec.scope || spec.names.plural !== crd.spec.names.plural) {
      throw refuse("must have the same plural and scope in every version");
    }
    const isConverted = ({ version }: Conversion) => version.apiVersion === apiVersion && version.kind === kind.kind;
    if (hub && hub.apiVersion !== apiVersion && !conversions.some(isConverted)) {
      throw refuse(`has no conversion for ${apiVersion}`);
    }
    return spec;
  });
  const shortNames = [...new Set(specs.flatMap(({ names }) => names.shortNames ?? []))];
  const names = { ...crd.spec.names, shortNames: shortNames.length > 0 ? shortNames : undefined };
  const joined = specs
    .flatMap((spec) => spec.versions)
    .map((version) => ({ ...version, storage: storage.endsWith(`/${version.name}`) }));
  return { ...crd, spec: { ...crd.spec, names, versions: joined } };
}
