//! Restores, reinstalls and lost records: there is always a way back.

mod anchors;
mod children;
mod etcd;
mod finalizers;
mod health;
mod records;
mod shop;
mod takeover;
