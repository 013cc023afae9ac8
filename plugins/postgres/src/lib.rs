//! Runs PostgreSQL: a primary and streaming replicas, with a password, TLS, a migration and a last backup.

mod api;
mod children;

use api::Postgres;
use windlass_sdk::prelude::*;

const PRIMARY: u8 = 0;
// Members come after their Secrets, claims and Services, and go before them.
const SERVE: i32 = 1;
const MIGRATE: i32 = 2;

fn reconcile(db: &Object<Postgres>, context: &Context) -> Result<Response> {
    let (name, namespace) = (db.name(), db.namespace());
    // The order of an upgrade. Scaling down drops members from the front, so never the primary.
    let members = || (PRIMARY..=db.spec.replicas).rev();
    let services = [(name.to_owned(), "primary"), (format!("{name}-replicas"), "replica")];

    // The password is in the data, so a new one would open nothing.
    let claims: Vec<_> = members().map(|n| format!("PersistentVolumeClaim/{name}-{n}")).collect();
    let guards: Vec<_> = claims.iter().map(String::as_str).collect();
    let password = context.password(&format!("{name}-password"), &guards)?;
    // Clients trust the authority, so it takes deleting both Secrets to get another.
    let authority = context.authority(&format!("{name}-ca"), &[&format!("Secret/{name}-tls")])?;
    let domains = [String::new(), format!(".{namespace}"), format!(".{namespace}.svc")];
    let hosts = services.iter().flat_map(|(host, _)| domains.iter().map(move |domain| format!("{host}{domain}")));
    let certificate = context.certificate(&format!("{name}-tls"), &authority, &hosts.collect::<Vec<_>>())?;

    // An empty primary would pass for healthy, beside replicas that may have the only copy.
    let primary = format!("StatefulSet/{name}-{PRIMARY}");
    let copies = [&guards[..guards.len() - 1], &[&primary]].concat();

    let migration = db.spec.migration.as_ref().map(|sql| Child::new(children::migration(db, sql)));
    Ok(Response::new()
        .children([password.child, authority.child, certificate.child])
        .children(services.iter().map(|(service, role)| children::service(db, service, role)))
        .children(members().filter(|n| *n != PRIMARY).map(|n| children::claim(db, &format!("{name}-{n}"))))
        .child(Child::new(children::claim(db, &format!("{name}-{PRIMARY}"))).guards(&copies))
        .children(members().map(|n| Child::new(children::member(db, n)).wave(SERVE).rolling("members", 1)))
        .children(migration.map(|job| job.update(Update::Recreate).wave(MIGRATE).run_once())))
}

/// The host deletes nothing until the backup is complete.
fn tear_down(db: &Object<Postgres>, context: &Context) -> Result<Response> {
    let members: Vec<Value> = context.children_of_kind("apps/v1", "StatefulSet")?;
    let primary = members.iter().find(|member| member["metadata"]["name"] == format!("{}-{PRIMARY}", db.name()));
    if !db.spec.backup_on_delete || primary.is_none_or(|primary| primary["metadata"]["deletionTimestamp"].is_string()) {
        let is_foreground = db.metadata.finalizers.iter().flatten().any(|name| name == "foregroundDeletion");
        let skipped = Event::warning("BackupSkipped", "a foreground deletion removes the primary first");
        return Ok(if db.spec.backup_on_delete && is_foreground {
            Response::new().event(skipped)
        } else {
            Response::new()
        });
    }
    // With the UID, so that a later database of this name does not overwrite it.
    let name = format!("{}-backup-{:.8}", db.name(), db.metadata.uid.as_deref().unwrap_or_default());
    let claim = Child::new(children::claim(db, &name)).retain();
    Ok(Response::new().children([claim, Child::new(children::backup(db, &name))].map(Child::during_teardown)))
}

fn plugin() -> Plugin {
    let controller = Controller::new("postgres", reconcile)
        .finalizer()
        .on(Phase::Deleting, tear_down)
        .child(Kind::new("v1", "Secret"))
        .child(Kind::new("v1", "Service"))
        .child(Kind::new("v1", "PersistentVolumeClaim"))
        .child(Kind::new("apps/v1", "StatefulSet"))
        .child(Kind::new("batch/v1", "Job"));
    Plugin::new().controller(controller)
}

windlass_sdk::export!(plugin);

#[cfg(test)]
mod tests;
