//! A real PostgreSQL on loopback accepts what the plugin renders.

use crate::machine::{Machine, find};
use crate::shop;
use std::net::TcpListener;
use std::process::Command;
use windlass_e2e::stage::*;

/// Means something to a shell, to the kubelet, to psql and to postgresql.conf.
const AWKWARD: &str = "it's \"$(PGPASSWORD)\" `id` $$ $HOME \\! :USER\nssl = off # é";

fn render(input: &[Value]) -> Vec<Value> {
    let input: String = input.iter().map(|object| format!("---\n{object}\n")).collect();
    let mut command = windlass();
    command.arg("render").arg(guest("postgres")).args(["-f", "-", "-o", "json"]);
    serde_json::from_value(command.run_with_input(&input).json()["items"].take()).unwrap()
}

fn words(workload: &Value, pointer: &str) -> Vec<String> {
    let container = &workload["spec"]["template"]["spec"]["containers"][0];
    serde_json::from_value(container.pointer(pointer).unwrap().clone()).unwrap()
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

struct Member {
    process: Process,
    port: u16,
}

impl Drop for Member {
    fn drop(&mut self) {
        // The image's stop signal. After SIGKILL the server's shared memory would stay.
        self.process.signal(Signal::INT);
        if self.process.output().contains("starting PostgreSQL") {
            self.process.wait();
        }
    }
}

struct Database {
    machine: Machine,
    rendered: Vec<Value>,
    primary_port: u16,
}

impl Database {
    fn new(spec: Value) -> Self {
        Self { machine: Machine::new(), rendered: render(&[shop(spec)]), primary_port: free_port() }
    }

    fn start(&self, name: &str) -> Member {
        let member = find(&self.rendered, "StatefulSet", name);
        let port = if name == "shop-0" { self.primary_port } else { free_port() };
        let mut command = self.machine.exec(&self.rendered, member, self.primary_port, &words(member, "/command"));
        command.args(["-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=", "-c"]);
        let started = Member { process: Process::spawn(command.arg(format!("port={port}"))), port };
        self.wait_until_ready(name, &started);
        started
    }

    fn wait_until_ready(&self, name: &str, started: &Member) {
        let member = find(&self.rendered, "StatefulSet", name);
        let probe = words(member, "/readinessProbe/exec/command");
        let mut probe = self.machine.exec(&self.rendered, member, started.port, &probe);
        started.process.until("the readiness probe to pass", || probe.run().code == Some(0));
    }

    fn psql(&self, member: &Member) -> Command {
        let primary = find(&self.rendered, "StatefulSet", "shop-0");
        let mut command = self.machine.exec(&self.rendered, primary, member.port, &["psql".into()]);
        command.args(["--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]);
        command
    }

    #[track_caller]
    fn query(&self, member: &Member, sql: &str) -> String {
        self.psql(member).args(["-c", sql]).run().success().trim_end().to_owned()
    }

    fn run(&self, job: &Value) -> Finished {
        self.machine.exec(&self.rendered, job, self.primary_port, &words(job, "/command")).run()
    }

    fn migrate(&self, sql: &str) -> Finished {
        self.run(find(&render(&[shop(json!({"migration": sql}))]), "Job", "shop-migration"))
    }
}

#[test]
fn only_the_password_over_tls_logs_in_and_a_new_certificate_needs_no_restart() {
    let mut db = Database::new(json!({"parameters": {"work_mem": "7MB", "shop.note": AWKWARD, "ssl": "off"}}));
    let primary = db.start("shop-0");
    assert_eq!(db.query(&primary, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"), "t");
    assert_eq!([db.query(&primary, "SHOW work_mem"), db.query(&primary, "SHOW shop.note")], ["7MB", AWKWARD]);
    let login = |db: &Database, key: &str, value: &str| db.psql(&primary).env(key, value).args(["-c", "SELECT"]).run();
    for host in ["shop.default", "shop.default.svc", "shop-replicas.default.svc"] {
        login(&db, "PGHOST", host).success();
    }
    for (key, value, why) in [
        ("PGPASSWORD", "wrong", "password authentication failed"),
        ("PGSSLMODE", "disable", "no pg_hba.conf entry"),
        ("PGHOST", "other", "does not match host name"),
    ] {
        let refusal = login(&db, key, value).failure(2);
        assert!(refusal.contains(why), "{refusal}");
    }

    let before = find(&db.rendered, "Secret", "shop-tls").clone();
    db.rendered = render(&[shop(json!({})), find(&db.rendered, "Secret", "shop-password").clone()]);
    assert_ne!(find(&db.rendered, "Secret", "shop-tls")["data"]["ca.crt"], before["data"]["ca.crt"]);
    assert!(login(&db, "PGHOST", "shop").failure(2).contains("certificate verify failed"));
    db.wait_until_ready("shop-0", &primary);
    login(&db, "PGHOST", "shop").success();
}

#[test]
fn a_replica_streams_the_migration_and_goes_on_after_restarts() {
    let sql = format!("CREATE TABLE notes (note text); INSERT INTO notes VALUES ($note${AWKWARD}$note$)");
    let db = Database::new(json!({"migration": sql}));
    let (primary, replica) = (db.start("shop-0"), db.start("shop-1"));
    eventually("streaming over TLS", || {
        db.query(&primary, "SELECT state, ssl FROM pg_stat_replication JOIN pg_stat_ssl USING (pid)") == "streaming|t"
    });
    db.run(find(&db.rendered, "Job", "shop-migration")).success();
    eventually("the row", || db.psql(&replica).args(["-c", "TABLE notes"]).run().stdout.trim_end() == AWKWARD);

    drop(replica);
    let replica = db.start("shop-1");
    drop(primary);
    let primary = db.start("shop-0");
    db.query(&primary, "INSERT INTO notes VALUES ('later')");
    eventually("the later row", || db.query(&replica, "SELECT count(*), pg_is_in_recovery() FROM notes") == "2|t");
}

#[test]
fn a_migration_is_one_transaction_of_sql_and_nothing_else() {
    let db = Database::new(json!({}));
    let primary = db.start("shop-0");
    assert!(db.migrate("CREATE TABLE half (id int); SELECT 1 / 0").failure(1).contains("division by zero"));
    assert_eq!(db.query(&primary, "SELECT to_regclass('half') IS NULL"), "t");
    assert!(db.migrate("\\echo hello").failure(1).contains("syntax error"));
    db.migrate("-- A comment\nDO $$ BEGIN CREATE TABLE whole (); END $$").success();
    assert_eq!(db.query(&primary, "SELECT to_regclass('whole')"), "whole");
}

#[test]
fn the_last_backup_restores_into_another_database() {
    let db = Database::new(json!({}));
    let metadata = json!({"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["example.com/hold"]});
    let deleted = merged(shop(json!({"backupOnDelete": true})), json!({"metadata": metadata}));
    let teardown = render(&[deleted, find(&db.rendered, "StatefulSet", "shop-0").clone()]);
    let job = find(&teardown, "Job", "shop-backup-");
    let file =
        db.machine.volume(name_of(find(&teardown, "PersistentVolumeClaim", "shop-backup-"))).join("backup.sql.gz");
    assert!(db.run(job).code != Some(0) && !file.exists(), "with no server there is no backup");

    let primary = db.start("shop-0");
    db.query(&primary, "CREATE TABLE orders AS SELECT 'rope' AS item");
    db.run(job).success();

    let next = Database::new(json!({}));
    let restored = next.start("shop-0");
    let dump = Command::new("gzip").arg("-dc").arg(file).run().success();
    // The role postgres is there already.
    next.psql(&restored).arg("--set=ON_ERROR_STOP=0").run_with_input(&dump).success();
    assert_eq!(next.query(&restored, "TABLE orders"), "rope");
}
