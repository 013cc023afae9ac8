use crate::*;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

const APPS: usize = 24;
/// A controller's default concurrency, and so the most requests that a replica has in flight.
const IN_FLIGHT: usize = 16;

#[track_caller]
fn wait_for_shards(replicas: &[&Host], mut expected: Vec<&str>) {
    expected.sort_unstable();
    eventually("the shards to settle", || {
        let plugins = replicas.iter().map(|replica| replica.plugin("myapp"));
        let mut held: Vec<_> = plugins
            .filter(|plugin| plugin["state"] == "running")
            .map(|plugin| plugin["shards"].to_string().replace('"', ""))
            .collect();
        held.sort();
        if held == expected { Ok(()) } else { Err(held) }
    });
}

fn app_of(request: &AuditedRequest) -> &str {
    request.name.split('-').next().unwrap()
}

fn start_three(fleet: &Fleet) -> [Host; 3] {
    let replicas = [(); 3].map(|()| fleet.sharded_myapp(3));
    wait_for_shards(&replicas.each_ref(), vec!["0 of 3", "1 of 3", "2 of 3"]);
    replicas.iter().for_each(|replica| drop(replica.take_requests()));
    (0..APPS).for_each(|app| fleet.put_myapp(&format!("app{app}"), 0));
    fleet.wait_until_converged();
    replicas
}

#[test]
fn each_replica_writes_and_caches_only_its_own_parents() {
    let fleet = Fleet::new("shares");
    let replicas = start_three(&fleet);
    let mut all = BTreeSet::new();
    for replica in &replicas {
        let requests = replica.take_requests();
        let apps: BTreeSet<_> = work(&requests).into_iter().map(|write| app_of(write).to_owned()).collect();
        assert!(!apps.is_empty() && apps.is_disjoint(&all), "{apps:?} overlaps {all:?}");
        // A parent and two children each, three member Leases and the plugin's.
        let expected = (apps.len() * 3 + 4) as f64;
        eventually("the cache to hold only this share", || {
            replica.metrics().sum("windlass_cached_objects", &[]) == expected
        });
        all.extend(apps);
    }
    assert_eq!(all.len(), APPS);
}

#[test]
fn work_is_not_doubled_when_one_replica_is_killed_and_one_frozen_under_churn() {
    let fleet = Fleet::new("churn");
    let [survivor, killed, frozen] = start_three(&fleet);
    let stop = AtomicBool::new(false);
    let (after_thaw, changes) = std::thread::scope(|scope| {
        let churn = scope.spawn(|| {
            let mut changes = 0;
            while !stop.load(Ordering::SeqCst) && changes < 3000 {
                changes += 1;
                // Every tenth change is a new parent.
                fleet.put_myapp(
                    &format!("app{}", if changes % 10 == 0 { APPS + changes } else { changes % APPS }),
                    changes,
                );
                std::thread::sleep(Duration::from_millis(100));
            }
            changes
        });
        let passes = frozen.passes();
        eventually("the churn to be under way", || frozen.passes() > passes + 3);
        killed.kill();
        frozen.freeze();
        wait_for_shards(&[&survivor], vec!["0,1,2 of 3"]);
        frozen.take_requests();
        frozen.thaw();
        frozen.wait_for_log("evicted by another replica");
        frozen.wait_for_plugin("myapp", |plugin| {
            plugin["state"] == "running" && frozen.process().output().matches("joined the replicas").count() == 2
        });
        stop.store(true, Ordering::SeqCst);
        (frozen.take_requests(), churn.join().unwrap())
    });
    fleet.wait_until_converged();

    let rejoined =
        after_thaw.iter().position(|request| request.resource == "leases" && request.verb == "create").unwrap();
    let strays = work(&after_thaw[..rejoined]);
    assert!(strays.len() <= IN_FLIGHT && strays.iter().all(|write| write.code == 409), "{strays:?}");

    let requests: Vec<_> = [&survivor, &killed, &frozen].iter().flat_map(|replica| replica.requests()).collect();
    let mut creates = BTreeMap::<&str, usize>::new();
    let to_deployments: Vec<_> = work(&requests).into_iter().filter(|write| write.resource == "deployments").collect();
    to_deployments
        .iter()
        .filter(|write| write.code == 201)
        .for_each(|write| *creates.entry(&write.name).or_default() += 1);
    assert_eq!(creates.len(), fleet.ns.list("MyApp").len());
    assert!(creates.values().all(|count| *count == 1), "{creates:?}");
    // Every write that was accepted changed its Deployment, so none repeated another replica's.
    let generations: u64 =
        fleet.ns.list("Deployment").iter().map(|found| found["metadata"]["generation"].as_u64().unwrap()).sum();
    assert_eq!(to_deployments.iter().filter(|write| write.code < 300).count() as u64, generations);
    assert!(to_deployments.len() <= APPS + changes + strays.len());
}

#[test]
fn labels_do_not_decide_who_reconciles() {
    let fleet = Fleet::new("labels");
    let _replicas = start_three(&fleet);
    for (kind, name, label) in
        [("MyApp", "app0", "windlass.dev/bucket"), ("Deployment", "app0-deployment", "windlass.dev/parent-bucket")]
    {
        let before = fleet.ns.get(kind, name);
        let bucket = &before["metadata"]["labels"][label];
        let next_shards = ((bucket.as_str().unwrap().parse::<u32>().unwrap() + 1) % 63).to_string();
        for wrong in [json!(next_shards), json!("nonsense"), Value::Null] {
            fleet.ns.patch(kind, name, &json!({"metadata": {"labels": {label: wrong}}}));
            let repaired = fleet.ns.wait_for(kind, name, |object| object["metadata"]["labels"][label] == *bucket);
            assert_eq!(uid_of(&repaired), uid_of(&before));
        }
    }
}

#[test]
fn the_number_of_shards_can_change_and_no_child_is_made_again() {
    let fleet = Fleet::new("reshard");
    let replicas = [(); 2].map(|()| fleet.sharded_myapp(1));
    wait_for_shards(&replicas.each_ref(), vec!["0 of 1"]);
    (0..8).for_each(|app| fleet.put_myapp(&format!("app{app}"), 1));
    fleet.wait_until_converged();
    let uids = || fleet.ns.list("Deployment").iter().map(|found| uid_of(found).to_owned()).collect::<Vec<_>>();
    let before = uids();

    replicas.iter().for_each(|replica| replica.put_document("myapp", &json!({"shards": 2})));
    wait_for_shards(&replicas.each_ref(), vec!["0 of 2", "1 of 2"]);
    (0..8).for_each(|app| fleet.put_myapp(&format!("app{app}"), 2));
    fleet.wait_until_converged();
    assert_eq!(uids(), before);
}
