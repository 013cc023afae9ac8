//! `pause`, `resume` and `rerun`.

use crate::{
    admin::Address,
    show::line,
    steer::{Scope, Verb},
};
use anyhow::{Result, anyhow, ensure};
use futures::StreamExt;
use std::process::ExitCode;
use windlass_core::k8s::selector::LabelSelector;

#[derive(clap::Args)]
pub struct Args {
    /// Parents, such as myapp/web. With --selector or --all, a kind
    #[arg(value_name = "KIND/NAME", required_unless_present = "plugin")]
    parents: Vec<String>,
    /// All parents of this plugin, in all namespaces unless one is given
    #[arg(long, value_name = "NAME", conflicts_with_all = ["parents", "all"])]
    plugin: Option<String>,
    /// Only those with these labels, such as team=a,tier!=test
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// All of the kind
    #[arg(long)]
    all: bool,
    /// [default: the context's]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// With --selector or --all: in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    host: Address,
}

pub async fn run(args: Args, verb: Verb) -> Result<ExitCode> {
    let labels = args.selector.as_deref().map(LabelSelector::parse).transpose();
    let labels = labels.map_err(|why| anyhow!("the selector is not valid: {why}"))?;
    let is_many = args.all || labels.is_some();
    let api = args.host.connection.open().await?;
    let is_everywhere = args.all_namespaces || args.plugin.is_some();
    let namespace = args.namespace.or_else(|| (!is_everywhere).then(|| api.default_namespace()));
    let (scope, mut targets) = (Scope { api: &api, namespace, labels: labels.unwrap_or_default() }, vec![]);
    let wanted: Vec<_> = match &args.parents[..] {
        [] => vec![],
        [kinds] if is_many && !kinds.contains('/') => kinds.split(',').map(|kind| (kind, None)).collect(),
        [kind, names @ ..] if !kind.contains('/') => names.iter().map(|name| (&**kind, Some(&**name))).collect(),
        all => all
            .iter()
            .map(|one| one.split_once('/').map_or((&**one, None), |(kind, name)| (kind, Some(name))))
            .collect(),
    };
    let is_consistent =
        wanted.is_empty() == args.parents.is_empty() && wanted.iter().all(|(_, name)| name.is_some() != is_many);
    ensure!(is_consistent, "give either KIND/NAME, or a kind with --selector or --all");
    for (kind, name) in wanted {
        ensure!(is_many || !is_everywhere, "a name needs one namespace, and not --all-namespaces");
        targets.extend(scope.of_kind(kind, name).await?);
    }
    if let Some(plugin) = &args.plugin {
        targets = scope.of_plugin(&args.host, plugin).await?;
    }
    ensure!(!targets.is_empty(), "no parent matches");
    let (mut results, mut failures) = (std::pin::pin!(verb.apply(&api, targets)), 0);
    while let Some((target, result)) = results.next().await {
        let name = format!("{} {}", target.kind.name.kind, target.key);
        failures += usize::from(result.is_err());
        match result {
            Ok(()) => crate::show::print(&format!("{} {}\n", line(&name), verb.participle()))?,
            Err(error) => eprintln!("{}", line(&format!("{name}: {error:#}"))),
        }
    }
    ensure!(failures == 0, "{failures} could not be {}", verb.participle());
    Ok(ExitCode::SUCCESS)
}
