//! What a plugin's driver is told to do, in order.

use super::version::Offer;
use anyhow::Result;
use std::time::Duration;
use tokio::sync::oneshot;
use windlass_core::spec::document::PluginSpec;

pub enum Command {
    Offer(Result<Offer>),
    Regrant(PluginSpec),
    /// The source no longer has it. It stops, and nothing is deleted.
    Withdraw,
    /// Answered once the earlier commands are done.
    Settle(oneshot::Sender<()>),
    /// Something that it was judged by has changed in the cluster.
    Reconsider(oneshot::Sender<Result<String>>),
    Approve(oneshot::Sender<Result<String>>),
    RollBack(oneshot::Sender<Result<String>>),
    Uninstall {
        patience: Duration,
        may_drop_versions: bool,
        reply: oneshot::Sender<Result<String>>,
    },
}

/// Leaves out each offer that a later one replaces, or files that come faster than they compile would pile up.
pub fn without_superseded(commands: Vec<Command>) -> Vec<Command> {
    let mut kept = Vec::new();
    for command in commands {
        if matches!(command, Command::Offer(Ok(_))) {
            while kept.pop_if(|earlier| matches!(earlier, Command::Offer(_))).is_some() {}
        }
        kept.push(command);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(names: &[&'static str]) -> Vec<String> {
        let command = |name: &&'static str| match *name {
            "withdraw" => Command::Withdraw,
            "unreadable" => Command::Offer(Err(anyhow::anyhow!("unreadable"))),
            wasm => Command::Offer(Ok(Offer { wasm: wasm.into(), spec: PluginSpec::default() })),
        };
        let name = |command| match command {
            Command::Offer(Ok(offer)) => String::from_utf8(offer.wasm.into()).unwrap(),
            Command::Offer(Err(error)) => error.to_string(),
            _ => "withdraw".into(),
        };
        without_superseded(names.iter().map(command).collect()).into_iter().map(name).collect()
    }

    #[test]
    fn only_the_last_of_several_offers_is_compiled() {
        assert_eq!(kept(&["v1", "unreadable", "v2", "v3"]), ["v3"]);
    }

    #[test]
    fn an_offer_stays_when_no_version_follows_it_directly() {
        let commands = ["v1", "withdraw", "v2", "unreadable"];
        assert_eq!(kept(&commands), commands);
    }
}
