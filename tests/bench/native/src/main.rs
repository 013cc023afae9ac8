//! `native-myapp CALLS PARENT_JSON` prints the microseconds per call, from JSON text in to JSON text out.

include!(concat!(env!("OUT_DIR"), "/myapp.rs"));

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().collect();
    let [_, calls, parent] = &args[..] else { return Err("usage: native-myapp CALLS PARENT_JSON".into()) };
    let (calls, context) = (calls.parse::<u32>()?, windlass_sdk::testing::Fake::new().context());
    let started = std::time::Instant::now();
    for _ in 0..calls {
        let app = serde_json::from_str(std::hint::black_box(parent))?;
        drop(std::hint::black_box(reconcile(&app, &context).map_err(|error| error.to_string())?));
    }
    println!("{}", started.elapsed().as_secs_f64() * 1e6 / f64::from(calls));
    Ok(())
}
