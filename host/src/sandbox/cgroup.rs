//! How close this process's control groups are to their memory limits.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};
use tokio::task::spawn_blocking;

const POLL: Duration = Duration::from_millis(10);
/// More than a compile takes between two looks. A small limit keeps an eighth of itself free instead.
const MARGIN: u64 = 64 << 20;
/// Version 1 writes "no limit" as a number near `i64::MAX`.
const UNLIMITED: u64 = 1 << 62;

/// What one version of cgroups calls things.
struct Names {
    mount: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The lines of `memory.stat` for the page cache, which the kernel reclaims before it kills.
    reclaimable: [&'static str; 2],
}

const V1: Names = Names {
    mount: "memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    reclaimable: ["total_active_file", "total_inactive_file"],
};
const V2: Names =
    Names { mount: "", limit: "memory.max", usage: "memory.current", reclaimable: ["active_file", "inactive_file"] };

/// The groups around this process that have a limit.
pub struct MemoryLimits(Vec<Group>);

struct Group {
    folder: PathBuf,
    names: &'static Names,
    limit: u64,
}

impl MemoryLimits {
    /// Returns that limit, in bytes. Never resolves where there is none, or it cannot be read.
    pub async fn until_one_is_near() -> u64 {
        let find =
            || Self::find(&fs::read_to_string("/proc/self/cgroup").unwrap_or_default(), "/sys/fs/cgroup".as_ref());
        if let Some(limits) = spawn_blocking(find).await.ok().filter(|limits| !limits.0.is_empty()).map(Arc::new) {
            loop {
                let limits = limits.clone();
                if let Ok(Some(limit)) = spawn_blocking(move || limits.near()).await {
                    return limit;
                }
                tokio::time::sleep(POLL).await;
            }
        }
        std::future::pending().await
    }

    /// `membership` has lines of `ID:CONTROLLERS:PATH`.
    fn find(membership: &str, root: &Path) -> Self {
        let mut groups = Vec::new();
        for line in membership.lines() {
            let (names, path) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", path] => (&V2, path),
                [_, "memory", path] => (&V1, path),
                _ => continue,
            };
            // A container may be told its full path, yet have its own group mounted as the root.
            for ancestor in Path::new(path.trim_start_matches('/')).ancestors() {
                let folder = root.join(names.mount).join(ancestor);
                let limit = read_number(&folder.join(names.limit)).filter(|limit| *limit < UNLIMITED);
                groups.extend(limit.map(|limit| Group { folder, names, limit }));
            }
        }
        Self(groups)
    }

    fn near(&self) -> Option<u64> {
        self.0.iter().find(|group| group.is_near_limit() == Some(true)).map(|group| group.limit)
    }
}

impl Group {
    fn is_near_limit(&self) -> Option<bool> {
        let threshold = self.limit - MARGIN.min(self.limit / 8);
        let usage = read_number(&self.folder.join(self.names.usage))?;
        // The statistics cost the kernel more than the total does.
        Some(usage > threshold && usage.saturating_sub(self.reclaimable()?) > threshold)
    }

    fn reclaimable(&self) -> Option<u64> {
        let statistics = fs::read_to_string(self.folder.join("memory.stat")).ok()?;
        let lines = statistics.lines().filter_map(|line| line.split_once(' '));
        lines.filter(|(key, _)| self.names.reclaimable.contains(key)).map(|(_, bytes)| bytes.parse::<u64>().ok()).sum()
    }
}

fn read_number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit that is near, given these files. A number followed by `M` is in MiB.
    fn near(membership: &str, folder: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join(folder);
        fs::create_dir_all(&folder).unwrap();
        let expand = |word: &str| match word.strip_suffix('M') {
            Some(mib) => format!("{}\n", mib.parse::<u64>().unwrap() << 20),
            None => format!("{word} "),
        };
        for (name, text) in files {
            fs::write(folder.join(name), text.split(' ').map(expand).collect::<String>()).unwrap();
        }
        MemoryLimits::find(membership, root.path()).near().map(|limit| limit >> 20)
    }

    #[test]
    fn a_limit_is_near_when_what_cannot_be_reclaimed_is_within_the_margin() {
        for (limit, usage, statistics, expected) in [
            ("1024M", "950M", "active_file 0M inactive_file 0M", None),
            ("1024M", "970M", "active_file 0M inactive_file 0M", Some(1024)),
            ("1024M", "1024M", "anon 900M active_file 60M inactive_file 60M", None),
            ("1024M", "1024M", "file 500M shmem 490M active_file 5M inactive_file 5M", Some(1024)),
            ("128M", "100M", "active_file 0M inactive_file 0M", None),
            ("max", "4096M", "active_file 0M inactive_file 0M", None),
        ] {
            let files = [("memory.max", limit), ("memory.current", usage), ("memory.stat", statistics)];
            assert_eq!(near("0::/\n", "", &files), expected, "{files:?}");
            assert_eq!(near("0::/pod/container\n", "pod", &files), expected, "a parent's {files:?}");
        }
    }

    #[test]
    fn version_1_is_read_too() {
        let membership = "5:cpu,cpuacct:/kubepods/a\n4:memory:/kubepods/a\n0::/\n";
        for (limit, statistics, expected) in [
            ("512M", "inactive_file 200M total_inactive_file 10M", Some(512)),
            ("512M", "total_active_file 200M", None),
            ("9223372036854771712", "total_active_file 0M", None),
        ] {
            let files =
                [("memory.limit_in_bytes", limit), ("memory.usage_in_bytes", "500M"), ("memory.stat", statistics)];
            assert_eq!(near(membership, "memory", &files), expected, "{files:?}");
        }
    }
}
