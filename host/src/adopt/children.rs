//! Hands one parent its children.

use super::{helm_release, restarts};
use crate::{
    inspect::question::Question,
    plugin::{Plugins, diff::Preview},
    runtime::System,
    services::Services,
    show::line,
};
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::fmt::Write;
use windlass_core::{
    api::client::Client,
    pass::{
        adoption::Adoption, evaluate::Moment, execute::Executor, refreshes::probe, result::Effect, subject::Subject,
        write::Action,
    },
};

pub async fn adopt(plugins: &Plugins, question: &Question, dry_run: bool) -> Result<String> {
    let (api, mut text) = (Client::new(&plugins.services.api, &System), String::new());
    let mut adoptions = vec![];
    for subject in question.subjects(plugins)? {
        let parent = format!("{} {}", subject.reconciler.controller.parent.name.kind, subject.parent.key);
        subject.reconciler.synced().await?;
        let subject = Subject::of(&subject.reconciler, subject.parent).context("the parent is no longer selected")?;
        let adoption = subject.adoption(&api, Moment::now(&System)).await.with_context(|| parent.clone())?;
        adoptions.push((parent, subject, adoption));
    }
    let mut taken = std::collections::HashSet::new();
    for write in adoptions.iter().flat_map(|(.., adoption)| &adoption.writes) {
        let (kind, key) = (&write.kind.name.kind, &write.key);
        ensure!(taken.insert((&write.kind, key)), "nothing was adopted: two controllers return {kind} {key}");
    }
    for (parent, subject, Adoption { writes, objects, mut next }) in adoptions {
        let objects = objects.iter().map(|(kind, object)| (&**kind, &**object));
        text += &helm_release::spare(&plugins.services.api, objects.collect(), dry_run).await?;
        if writes.is_empty() {
            writeln!(text, "{}", line(&format!("{parent} has nothing to adopt.")))?;
            continue;
        }
        for write in &writes {
            let verb = if dry_run { "would adopt" } else { "adopts" };
            writeln!(text, "{}", line(&format!("{parent} {verb} {} {}", write.kind.name.kind, write.key)))?;
        }
        if dry_run {
            next.first.clear();
            let mut preview = Preview::of(&plugins.services.api, next).await;
            // The lines above say it, and the server's dry run is of an object that has not been adopted.
            preview
                .changes
                .iter_mut()
                .flat_map(|change| [&mut change.before, &mut change.after])
                .for_each(drop_ownership);
            preview.changes.retain(|change| change.before != change.after || change.action == Action::Recreate);
            let restarts = restarts::of(&plugins.services.api, &preview.changes).await;
            write!(text, "\n{}{restarts}", preview.into_text()?)?;
        } else {
            send(&plugins.services, &subject, writes).await?;
        }
    }
    Ok(text)
}

fn drop_ownership(object: &mut Value) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    metadata.remove("ownerReferences");
    for marks in metadata.values_mut().filter_map(Value::as_object_mut) {
        marks.retain(|key, _| !key.starts_with("windlass.dev/"));
    }
    metadata.retain(|_, value| value.as_object().is_none_or(|marks| !marks.is_empty()));
}

/// An object's status may change at any time, which is no reason to stop.
const MAX_ATTEMPTS: usize = 5;

async fn send(services: &Services, subject: &Subject, writes: Vec<windlass_core::pass::write::Write>) -> Result<()> {
    let (Subject { reconciler, parent, .. }, api) = (subject, Client::new(&services.api, &System));
    let (controller, cache) = (&reconciler.controller, &reconciler.cache);
    let executor = Executor::new(&api, &controller.identity, reconciler.service_account());
    'writes: for mut write in writes {
        let what = format!("{} {}", write.kind.name.kind, write.key);
        for _ in 0..MAX_ATTEMPTS {
            // The garbage collector would delete whatever a parent adopted after its own deletion.
            let live = probe(&api, cache, &controller.parent, &parent.key, Some(parent)).await?;
            ensure!(
                live.is_some_and(|live| live.uid == parent.uid && !live.terminating),
                "the parent is being deleted"
            );
            let object = api.get(&write.kind, &write.key).await?.with_context(|| format!("{what} is gone"))?;
            write = subject.readopt(&write, &object.into()).with_context(|| format!("{what} has changed hands"))?;
            match executor.attempt(&write).await {
                Effect::Failed(failure) if failure.class.is_passing() => {}
                Effect::Failed(failure) | Effect::NotSent(failure) => bail!("cannot adopt {failure}"),
                _ => continue 'writes,
            }
        }
        bail!("{what} keeps changing; stop what writes to it, and run this again");
    }
    Ok(())
}
