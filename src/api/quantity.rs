use serde_json::Value;

/// The number that a Kubernetes quantity, such as `500m` or `1Gi`, stands for.
pub fn quantity(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    let number = text.trim_end_matches(char::is_alphabetic);
    let power = |unit: &str| Some("numXkMGTPE".find(unit.chars().next()?)? as i32 - 3);
    let factor = match &text[number.len()..] {
        "" => 1.0,
        "Ki" => 1024.0,
        binary if binary.ends_with('i') => 1024_f64.powi(power(binary)?),
        decimal => 1000_f64.powi(power(decimal)?),
    };
    Some(number.parse::<f64>().ok()? * factor)
}
