use crate::{
    dev::tools,
    project::import::helm::{self, Options},
    show::line,
};
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// The component to write. P.yaml gets its grants, and P.crds.yaml the chart's CRDs
    #[arg(short, long, value_name = "P.wasm")]
    output: PathBuf,
}

pub async fn run(Args { options, output }: Args) -> anyhow::Result<ExitCode> {
    let activity = crate::progress::Activity::start("Importing the chart");
    let imported = helm::import(&options, &output, tools::locate("helm")).await?;
    drop(activity);
    imported.warnings.iter().for_each(|warning| eprintln!("warning: {}", line(warning)));
    let controller = &imported.manifest.controllers[0];
    let kinds = |optional: bool| {
        let children = controller.children.iter().filter(|child| child.optional == optional);
        line(&children.map(|child| &*child.kind).collect::<Vec<_>>().join(", "))
    };
    let chart = line(&format!("{} {}", imported.manifest.name, imported.manifest.version));
    println!("Wrote {}: each {} is a release of {chart}.", output.display(), controller.parent.kind_name());
    println!("  Children: {}", kinds(false));
    if !kinds(true).is_empty() {
        println!("  Where the cluster has them: {}", kinds(true));
    }
    if let Some(crds) = &imported.crds {
        println!("\nWrote the chart's CRDs. Apply them first:\n  kubectl apply --server-side -f {}", crds.display());
    }
    println!("\nWrote {}, which grants:", imported.document.display());
    for rule in &imported.grants.rules {
        let (verbs, resources, groups) = (rule.verbs.join(", "), rule.resources.join(", "), rule.api_groups.join(", "));
        println!("  {}", line(format!("{verbs} on {resources}.{groups}").trim_end_matches('.')));
    }
    if !imported.grants.namespaces.is_empty() {
        println!("  namespaces besides a release's own: {}", line(&imported.grants.namespaces.join(", ")));
    }
    Ok(ExitCode::SUCCESS)
}
