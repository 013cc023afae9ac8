//! Conversion between a schedule as text and as fields. What one form cannot hold goes in an annotation.

use crate::api::{Fields, Task, TaskV2};
use windlass_sdk::k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use windlass_sdk::{prelude::*, serde_json};

/// On a v2 object: the text.
const V1_SCHEDULE: &str = "cron.windlass.dev/v1-schedule";
/// On a v1 object: the fields, as JSON.
const V2_SCHEDULE: &str = "cron.windlass.dev/v2-schedule";

pub fn to_v2(Task { mut metadata, spec, .. }: Task) -> Result<TaskV2> {
    let saved = take(&mut metadata, V2_SCHEDULE).and_then(|json| serde_json::from_str(&json).ok());
    let fields = saved.filter(|saved| join(saved) == spec.schedule).unwrap_or_else(|| split(&spec.schedule));
    save(&mut metadata, V1_SCHEDULE, (join(&fields) != spec.schedule).then(|| spec.schedule.clone()));
    Ok(Object::new(metadata, spec.with_schedule(fields), None))
}

pub fn to_v1(TaskV2 { mut metadata, spec, .. }: TaskV2) -> Result<Task> {
    let saved = take(&mut metadata, V1_SCHEDULE);
    let text = saved.filter(|saved| split(saved) == spec.schedule).unwrap_or_else(|| join(&spec.schedule));
    let fields = (split(&text) != spec.schedule).then(|| serde_json::to_string(&spec.schedule)).transpose()?;
    save(&mut metadata, V2_SCHEDULE, fields);
    Ok(Object::new(metadata, spec.with_schedule(text), None))
}

fn split(text: &str) -> Fields {
    let plain = match text.trim() {
        "@yearly" | "@annually" => "0 0 1 1 *",
        "@monthly" => "0 0 1 * *",
        "@weekly" => "0 0 * * 0",
        "@daily" | "@midnight" => "0 0 * * *",
        "@hourly" => "0 * * * *",
        other => other,
    };
    let Ok(parts) = <[&str; 5]>::try_from(Vec::from_iter(plain.split_whitespace())) else {
        // No fields at all would read as every minute.
        return Fields { minute: Some(text.into()), ..Fields::default() };
    };
    let [minute, hour, day_of_month, month, day_of_week] = parts.map(|part| (part != "*").then(|| part.into()));
    Fields { minute, hour, day_of_month, month, day_of_week }
}

fn join(Fields { minute, hour, day_of_month, month, day_of_week }: &Fields) -> String {
    let part = |field: &Option<String>| match field.as_deref().unwrap_or("*") {
        // Quoted, or an empty field and one with a space could add up to a valid schedule that nobody meant.
        odd if odd.is_empty() || odd.contains(char::is_whitespace) => format!("\"{odd}\""),
        plain => plain.to_owned(),
    };
    [minute, hour, day_of_month, month, day_of_week].map(part).join(" ")
}

fn take(metadata: &mut ObjectMeta, key: &str) -> Option<String> {
    metadata.annotations.as_mut()?.remove(key)
}

fn save(metadata: &mut ObjectMeta, key: &str, value: Option<String>) {
    match value {
        Some(value) => metadata.annotations.get_or_insert_default().insert(key.into(), value),
        None => take(metadata, key),
    };
    metadata.annotations.take_if(|annotations| annotations.is_empty());
}
