//! Finds the programs that a local control plane and the tests need, fetching pinned conda-forge builds.

use crate::progress::Activity;
use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

const CHANNEL: &str = "https://conda.anaconda.org/conda-forge/linux-64";
const PINNED_FOR_THIS_PLATFORM: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// The programs link only to the C runtime, so the packages' own dependencies are not needed.
struct Package {
    archive: &'static str,
    sha256: &'static str,
    programs: &'static [&'static str],
}

const PACKAGES: &[Package] = &[
    Package {
        archive: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        programs: &["etcd"],
    },
    Package {
        archive: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
    },
    // The oldest that the host supports.
    Package {
        archive: "kubernetes-server-1.29.4-hca7a7c1_0.conda",
        sha256: "5faca8d0481bde579f00d1fda0b4a97e0b33f36526a9ea1188a75a0fbfe381d3",
        programs: &["kube-apiserver@1.29", "kube-controller-manager@1.29", "kube-scheduler@1.29"],
    },
    Package {
        archive: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        programs: &["kubectl"],
    },
    Package {
        archive: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        programs: &["helm"],
    },
    Package {
        archive: "oras-1.2.3-ha770c72_0.conda",
        sha256: "29a6081af527826232fa3c2cb7379279060c1ffd4088caba855cbc4961325ce1",
        programs: &["oras"],
    },
    Package {
        archive: "cosign-3.0.4-ha1ccbab_0.conda",
        sha256: "047e710de2ebe65c847d811f9f9d8cc39fec1ecca160ef2d38522bd5e825793b",
        programs: &["cosign"],
    },
    Package {
        archive: "actionlint-1.7.12-h8bc977c_0.conda",
        sha256: "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
        programs: &["actionlint"],
    },
    Package {
        archive: "cargo-deny-0.19.0-hb17b654_0.conda",
        sha256: "2fde7b941f0dbffabd1bbf73bd28bc7f68b122b3aa096fb8da26feca76000ce8",
        programs: &["cargo-deny"],
    },
    Package {
        archive: "syft-1.44.0-hfc2019e_0.conda",
        sha256: "52dd0df33a38f6c4d226431bba6da36e6af9a7ed85d1f30c6909bb307bca5f90",
        programs: &["syft"],
    },
];

/// The path of `program`: from `KUBEBUILDER_ASSETS` if it is there, else the pinned build, else `PATH`.
pub async fn locate(program: &str) -> Result<PathBuf> {
    let Some(package) = PACKAGES.iter().find(|package| package.programs.contains(&program)) else {
        let known: Vec<_> = PACKAGES.iter().flat_map(|package| package.programs).copied().collect();
        bail!("unknown tool {program:?}; the tools are {}", known.join(", "));
    };
    if let Some(assets) = std::env::var_os("KUBEBUILDER_ASSETS").filter(|assets| !assets.is_empty()) {
        let path = std::path::absolute(assets)?.join(program);
        if path.is_file() {
            return Ok(path);
        }
        // Every envtest bundle has these two, so their absence means that the variable is wrong.
        ensure!(
            !matches!(program, "etcd" | "kube-apiserver"),
            "KUBEBUILDER_ASSETS is set, but {} does not exist",
            path.display()
        );
    }
    if !PINNED_FOR_THIS_PLATFORM {
        return which::which(program).with_context(|| {
            format!("{program} is fetched only on x86-64 Linux; put it on PATH or in the KUBEBUILDER_ASSETS folder")
        });
    }
    let root = std::path::absolute(crate::paths::cache_dir()?)?.join("tools");
    let folder = install(package, CHANNEL, &root).await.with_context(|| {
        format!("cannot fetch {program} (to use your own, set KUBEBUILDER_ASSETS to the folder that holds it)")
    })?;
    Ok(folder.join(file_name(program)))
}

fn file_name(program: &str) -> &str {
    program.split_once('@').map_or(program, |(name, _version)| name)
}

/// The folder appears by one rename, so it is either whole or absent. The lock only saves a second download.
async fn install(package: &'static Package, channel: &str, root: &Path) -> Result<PathBuf> {
    let folder = root.join(package.archive.trim_end_matches(".conda").trim_end_matches(".tar.bz2"));
    if folder.is_dir() {
        return Ok(folder);
    }
    fs::create_dir_all(root).with_context(|| format!("cannot create {}", root.display()))?;
    let lock = File::create(root.join(format!("{}.lock", package.archive)))?;
    let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
    if folder.is_dir() {
        return Ok(folder);
    }

    let scratch = tempfile::tempdir_in(root)?;
    let archive = scratch.path().join(package.archive);
    eprintln!("Fetching {} into {}", package.archive, root.display());
    let digest = download(&format!("{channel}/{}", package.archive), &archive).await?;
    ensure!(digest == package.sha256, "{} has SHA-256 {digest}, not the pinned {}", package.archive, package.sha256);

    eprintln!("Unpacking {}", package.archive);
    tokio::task::spawn_blocking(move || {
        let wanted = scratch.path().join("wanted");
        fs::create_dir(&wanted)?;
        super::conda::unpack(&archive, package.programs.iter().copied().map(file_name).collect(), &wanted)?;
        fs::rename(wanted, &folder)?;
        Ok(folder)
    })
    .await?
}

/// Returns the SHA-256 of what was written.
async fn download(url: &str, destination: &Path) -> Result<String> {
    let patience = Duration::from_secs(60);
    let client = reqwest::Client::builder().connect_timeout(patience).read_timeout(patience).build()?;
    let mut response = client.get(url).send().await?.error_for_status()?;
    let progress = Activity::counting("Downloading");
    progress.set_length(response.content_length().unwrap_or_default());
    let (mut file, mut hasher) = (File::create(destination)?, Sha256::new());
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk)?;
        hasher.update(&chunk);
        progress.inc(chunk.len() as u64);
    }
    Ok(hex::encode(hasher.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_download_with_the_wrong_digest_installs_nothing() {
        #[expect(deprecated, reason = "this test uses no TLS")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let channel = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(async || "truncated")).into_future());
        let root = tempfile::tempdir().unwrap();

        let error = install(&PACKAGES[0], &channel, root.path()).await.unwrap_err();

        assert!(error.to_string().contains("not the pinned"), "{error:#}");
        assert!(fs::read_dir(root.path()).unwrap().all(|entry| entry.unwrap().path().is_file()));
    }
}
