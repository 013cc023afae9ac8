//! Imported charts, beside one process for each that embeds Helm and controller-runtime, and beside `helm template`.

use super::Bench;
use crate::contender::{self, Contender, Running};
use crate::results::Results;
use crate::{usage, workload};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;
use tempfile::TempDir;
use windlass_e2e::{Namespace, Run, Value, eventually, json, tool, windlass};

const API_VERSION: &str = "charts.example.com/v1";
const RELEASES: usize = 5;
const CHILD_KINDS: [&str; 5] = ["Deployment", "Service", "ServiceAccount", "ConfigMap", "Secret"];

const PASSWORD: &str = r#"{{- $live := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "CHART.labels" . | nindent 4 }}
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $live }}
"#;
const SETTINGS: &str = r#"apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-NUMBER
  labels: {{- include "CHART.labels" . | nindent 4 }}
data:
  settings.yaml: {{ toYaml .Values | quote }}
"#;

struct Chart {
    name: String,
    kind: String,
    folder: PathBuf,
    plugin: PathBuf,
}

impl Chart {
    /// Helm's starter chart, with a password and this many ConfigMaps.
    fn create(scratch: &Path, config_maps: usize) -> Self {
        let name = format!("chart{config_maps:02}");
        let folder = scratch.join(&name);
        tool("helm").arg("create").arg(&folder).run().success();
        let settings = (0..config_maps).map(|number| SETTINGS.replace("NUMBER", &number.to_string()));
        for (number, template) in settings.chain([PASSWORD.into()]).enumerate() {
            let path = folder.join(format!("templates/added{number}.yaml"));
            fs::write(path, template.replace("CHART", &name)).expect("the folder is writable");
        }
        Self::import(scratch, name, folder)
    }

    fn import(scratch: &Path, name: String, folder: PathBuf) -> Self {
        let (kind, plugin) = (name.replacen('c', "C", 1), scratch.join(format!("plugins/{name}.wasm")));
        let mut import = windlass();
        import.args(["import", "helm"]).arg(&folder).args(["--api-version", API_VERSION, "--kind", &kind, "-o"]);
        import.arg(&plugin).run().success();
        Self { name, kind, folder, plugin }
    }

    fn release(&self, number: usize) -> Value {
        let metadata = json!({"name": format!("{}-{number}", self.name)});
        json!({"apiVersion": API_VERSION, "kind": self.kind, "metadata": metadata, "spec": {}})
    }
}

pub fn run(bench: &Bench, results: &mut Results) {
    let scratch = TempDir::new().expect("a temporary folder");
    let charts: Vec<_> = (1..=bench.scaled(20)).map(|number| Chart::create(scratch.path(), number)).collect();
    let start_host = |ns: &Namespace| ns.host().plugin_dir(&scratch.path().join("plugins")).start();
    // Installs the CRDs for both sides.
    drop(start_host(&bench.cluster().namespace("charts")));

    for contender in bench.interleave(bench.contenders(&[Contender::Windlass, Contender::ControllerRuntime])) {
        let ns = bench.cluster().namespace("charts");
        let start_peer = |chart: &Chart| contender::helm_operator(&ns, API_VERSION, &chart.kind, &chart.folder);
        let running = match contender {
            Contender::Windlass => vec![Running::Host(Box::new(start_host(&ns)))],
            _ => charts.iter().map(start_peer).collect(),
        };
        install_all(&ns, &charts);
        running.iter().for_each(|one| usage::wait_until_idle(one.pid()));
        let title = format!("Resident memory of {} charts with {RELEASES} releases each (MiB)", charts.len());
        results.add("charts-memory", &title, contender, running.iter().map(|one| usage::resident_mib(one.pid())).sum());
        drop(running);
        clear(&ns, &charts);
    }
    for chart in &charts {
        bench.cluster().delete("CustomResourceDefinition", &format!("{}s.charts.example.com", chart.name));
    }

    time_render(bench, results, "charts-render", "the largest chart", &charts[charts.len() - 1]);
    for (number, folder) in bench.options.chart.iter().enumerate() {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let chart = Chart::import(scratch.path(), format!("chosen{number}"), folder.clone());
        time_render(bench, results, &format!("charts-render-{name}"), &name, &chart);
    }
}

fn install_all(ns: &Namespace, charts: &[Chart]) {
    for chart in charts {
        (0..RELEASES).for_each(|number| drop(ns.create(&chart.release(number))));
    }
    for chart in charts {
        eventually(&format!("every {}", chart.kind), || ns.list(&chart.kind).iter().all(workload::is_observed));
    }
    let config_maps = RELEASES * (1..=charts.len()).sum::<usize>();
    for (kind, count) in [("Deployment", RELEASES * charts.len()), ("ConfigMap", config_maps)] {
        eventually(&format!("every {kind}"), || ns.list_labelled(kind, "helm.sh/chart").len() == count);
    }
}

fn clear(ns: &Namespace, charts: &[Chart]) {
    for chart in charts {
        for release in ns.list(&chart.kind) {
            ns.patch(&chart.kind, windlass_e2e::name_of(&release), &json!({"metadata": {"finalizers": null}}));
        }
    }
    workload::clear(ns, &charts.iter().map(|chart| &*chart.kind).chain(CHILD_KINDS).collect::<Vec<_>>());
}

/// Each command from its start to its end.
fn time_render(bench: &Bench, results: &mut Results, id: &str, what: &str, chart: &Chart) {
    for subject in bench.interleave(vec!["windlass", "helm"]) {
        let mut command = if subject == "helm" { tool("helm") } else { windlass() };
        match subject {
            "helm" => command.args(["template", "a"]).arg(&chart.folder),
            _ => command.arg("render").arg(&chart.plugin).args(["-f", "-"]),
        };
        let started = Instant::now();
        assert!(command.run_with_input(&chart.release(0).to_string()).success().contains("kind: Service"));
        results.add(id, &format!("Time to render {what} (ms)"), subject, started.elapsed().as_secs_f64() * 1e3);
    }
}
