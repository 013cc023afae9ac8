//! The host with MyApp and with misbehaving guests.

mod harness;
