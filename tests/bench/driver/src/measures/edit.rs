//! From saving a file to the first pass of the new code, under `windlass dev`.

use super::Bench;
use crate::results::Results;
use crate::workload;
use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};
use windlass_e2e::{DEADLINE, Process, Run, Value, json, repository, tool, windlass};

fn copy_project(example: &str, to: &Path) -> std::io::Result<()> {
    let sdks = repository().join("guest-sdk");
    for file in fs::read_dir(sdks.join("examples").join(example))? {
        let file = file?;
        if file.file_type()?.is_file() {
            let text = fs::read_to_string(file.path())?.replace("=> ../../go", &format!("=> {}/go", sdks.display()));
            fs::write(to.join(file.file_name()), text)?;
        }
    }
    Ok(())
}

/// It differs from every earlier edit, so that no cache has seen it.
fn edit(project: &Path) -> std::io::Result<()> {
    let number = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    match fs::read_to_string(project.join("plugin.py")) {
        Ok(source) => fs::write(project.join("plugin.py"), format!("{source}\nEDIT = {number}\n")),
        Err(_) => fs::write(
            project.join("edit.go"),
            format!("package main\n\nvar edit any\n\nfunc init() {{ edit = \"{number}\" }}\n"),
        ),
    }
}

fn wait_for_passes(admin: SocketAddr, more_than: u64) -> u64 {
    let started = Instant::now();
    loop {
        match crate::contender::passes_at(admin).filter(|passes| *passes > more_than) {
            Some(passes) => return passes,
            None => std::thread::sleep(Duration::from_millis(50)),
        }
        assert!(started.elapsed() < DEADLINE, "no pass came");
    }
}

fn time_edits(example: &str, parent: &Value, edits: u32) -> std::io::Result<Vec<f64>> {
    let root = tempfile::tempdir()?;
    let project = root.path().join("plugin");
    fs::create_dir(&project)?;
    copy_project(example, &project)?;
    let admin = crate::contender::free_address();
    let mut dev = windlass();
    dev.args(["dev", "--controllers=namespace", &format!("--admin-addr={admin}")]).arg(&project);
    let dev = Process::spawn(&mut dev);
    let exports = dev.wait_for_line("export KUBECONFIG");
    let kubeconfig = exports.split('\'').nth(1).expect("the path is quoted");
    fs::write(root.path().join("parent.json"), parent.to_string())?;
    tool("kubectl")
        .args(["--kubeconfig", kubeconfig, "create", "-f"])
        .arg(root.path().join("parent.json"))
        .run()
        .success();

    let mut seconds = vec![];
    for _ in 0..edits {
        // Longer than the pause that ends the last edit's roll-out.
        std::thread::sleep(Duration::from_secs(4));
        let (passes, saved) = (wait_for_passes(admin, 0), Instant::now());
        edit(&project)?;
        wait_for_passes(admin, passes);
        seconds.push(saved.elapsed().as_secs_f64());
    }
    dev.signal(windlass_e2e::Signal::TERM);
    dev.wait();
    Ok(seconds)
}

pub fn run(bench: &Bench, results: &mut Results) {
    let app = workload::myapp(workload::GROUP, "web");
    let spec = json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": {}}});
    let task =
        json!({"apiVersion": "cron.windlass.dev/v1", "kind": "Task", "metadata": {"name": "task"}, "spec": spec});
    for (example, parent) in [("myapp-python", &app), ("myapp-go", &app), ("cron-go", &task)] {
        for seconds in time_edits(example, parent, bench.options.rounds).expect("files can be written") {
            results.add("edit-time", "From saving a file to its first pass (s)", example, seconds);
        }
    }
}
