//! CRDs from kubebuilder's markers: controller-gen makes them, and they are compiled into the SDK.

use super::packages::{Package, SDK};
use crate::project::toolchain::run;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::process::{Command, Stdio};

const CONTROLLER_GEN: &str = "sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0";
/// Each accepts more than the default, so types that were generated with or without it still fit.
const OPTIONS: &str = "crd:allowDangerousTypes=true,generateEmbeddedObjectMeta=true,ignoreUnexportedFields=true";
/// etcd takes 1.5 MiB, and each version with a Pod template has a quarter of a megabyte of descriptions.
const LARGEST_CRD: usize = 1 << 20;

const GENERATED: &str = "windlass.dev/windlass/internal/generated";

/// The SDK's file of CRDs and what to put in its place, if the program calls `FromMarkers`.
pub fn overlay(packages: &[Package], go: impl Fn() -> Result<Command>) -> Result<Option<(PathBuf, String)>> {
    let calls = |package: &&Package| package.imports.iter().any(|path| path == SDK) && package.mentions("FromMarkers[");
    let callers: Vec<_> = packages.iter().filter(calls).collect();
    let generated = packages.iter().find(|package| package.import_path == GENERATED);
    let Some(generated) = generated.filter(|_| !callers.is_empty()) else { return Ok(None) };

    let apis = api_packages(packages, &callers);
    ensure!(!apis.is_empty(), "windlass.FromMarkers needs a `// +groupName=GROUP` marker in its type's package");
    let mut crds = generate(go()?, OPTIONS, &apis)?;
    if crds.iter().any(|crd| crd.to_string().len() > LARGEST_CRD) {
        eprintln!("warning: a CRD is over 1 MiB, so descriptions are left out");
        crds = generate(go()?, &format!("{OPTIONS},maxDescLen=0"), &apis)?;
    }

    Ok(Some((generated.dir.join("crds.go"), go_source(&crds))))
}

/// The packages with a group that the callers are or import, in any module but Kubernetes' own.
fn api_packages<'a>(packages: &'a [Package], callers: &[&Package]) -> Vec<&'a str> {
    let is_near =
        |path: &String| callers.iter().any(|caller| caller.import_path == *path || caller.imports.contains(path));
    let near = packages.iter().filter(|package| is_near(&package.import_path));
    near.filter(|package| !package.import_path.starts_with("k8s.io/") && package.import_path != SDK)
        .filter(|package| package.mentions("+groupName"))
        .map(|package| &*package.import_path)
        .collect()
}

fn generate(mut go: Command, options: &str, apis: &[&str]) -> Result<Vec<Value>> {
    go.args(["run", CONTROLLER_GEN, options, "output:crd:stdout"]).stdout(Stdio::piped());
    let printed = run("controller-gen", go.args(apis.iter().map(|path| format!("paths={}", json!(path)))))?;
    crate::yaml::documents(&String::from_utf8(printed)?).context("cannot read what controller-gen printed")
}

/// A JSON string is also a Go string. The linker keeps one copy of a CRD that has several versions.
fn go_source(crds: &[Value]) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut pairs = String::new();
    for crd in crds {
        let spec = &crd["spec"];
        for version in spec["versions"].as_array().into_iter().flatten() {
            let key = format!("{}/{} {}", text(&spec["group"]), text(&version["name"]), text(&spec["names"]["kind"]));
            pairs += &format!("\t{{{}, {}}},\n", json!(key), json!(crd.to_string()));
        }
    }
    format!("package generated\n\nvar CRDs = [][2]string{{\n{pairs}}}\n")
}

#[cfg(test)]
mod tests {
    use super::super::{Path, Purpose, build, cross_compiler, packages};
    use super::*;

    fn project(path: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../guest-sdk").join(path).canonicalize().unwrap()
    }

    #[test]
    fn a_project_without_markers_needs_neither_controller_gen_nor_time_zones() {
        let packages = packages::list(cross_compiler(&project("examples/myapp-go")).unwrap()).unwrap();
        assert!(packages.iter().any(|package| package.import_path == GENERATED));
        assert!(!packages.iter().any(|package| package.mentions("LoadLocation")));
        assert_eq!(overlay(&packages, || panic!("controller-gen was run")).unwrap(), None);
    }

    #[test]
    fn the_crd_from_markers_and_the_time_zones_are_compiled_in() {
        let scratch = tempfile::tempdir().unwrap();
        let component = build(&project("conformance/go/markers"), scratch.path(), Purpose::Release).unwrap();
        let find = |text: &str| memchr::memmem::find(&component, text.as_bytes());
        assert!(find("Europe/Berlin").is_some() && find("markers.example.com/v1 Backup").is_some());
        assert_eq!(find("windlass:plugin/discovery"), None);

        let start = find(r#"{"apiVersion":"apiextensions.k8s.io/v1""#).unwrap();
        let crd: Value = serde_json::Deserializer::from_slice(&component[start..]).into_iter().next().unwrap().unwrap();
        let (names, version) = (&crd["spec"]["names"], &crd["spec"]["versions"][0]);
        let schema = &version["schema"]["openAPIV3Schema"]["properties"];
        let (spec, fields) = (&schema["spec"], &schema["spec"]["properties"]);
        for (found, expected) in [
            (&crd["metadata"]["name"], json!("allbackups.markers.example.com")),
            (&crd["spec"]["scope"], json!("Cluster")),
            (&names["shortNames"], json!(["bk"])),
            (&names["categories"], json!(["storage"])),
            (&version["additionalPrinterColumns"][0]["jsonPath"], json!(".spec.mode")),
            (&version["subresources"]["status"], json!({})),
            (&version["subresources"]["scale"]["specReplicasPath"], json!(".spec.copies")),
            (&spec["required"], json!(["mode"])),
            (&spec["x-kubernetes-validations"][0]["rule"], json!("self.copies < 9 || has(self.size)")),
            (&fields["copies"]["description"], json!("Copies is how many to keep, \"at most\".")),
            (&fields["copies"]["default"], json!(3)),
            (&fields["copies"]["minimum"], json!(1)),
            (&fields["mode"]["enum"], json!(["Full", "Incremental"])),
            (&fields["size"]["x-kubernetes-int-or-string"], json!(true)),
            (&fields["port"]["x-kubernetes-int-or-string"], json!(true)),
            (&fields["env"]["x-kubernetes-list-map-keys"], json!(["name"])),
            (&fields["labels"]["x-kubernetes-map-type"], json!("atomic")),
            (&fields["values"]["x-kubernetes-preserve-unknown-fields"], json!(true)),
            (&schema["status"]["properties"]["conditions"]["items"]["properties"]["reason"]["minLength"], json!(1)),
        ] {
            assert_eq!(*found, expected);
        }
    }
}
