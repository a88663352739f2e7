//! Shows a model our actions under the names that a harness gives them, and turns its calls back.

use serde_json::{Map, Value, json};

use super::Spec;
use crate::config::harness::{Argument, Harness, Mapping};
use crate::config::settings::Tools;

/// A harness's own tools take the place of these, whether or not it has one for each.
const REPLACED: [&str; 6] = ["shell", "write_stdin", "read_file", "write_file", "edit_file", "apply_patch"];

impl Harness {
    /// Its tools whose actions are on, then those of `native` that it has no word for.
    pub fn dress(&self, native: &[Spec], switches: &Tools) -> Vec<Spec> {
        let is_taken = |name: &str| {
            REPLACED.contains(&name) || self.tools.iter().any(|tool| tool.name == name || tool.action == name)
        };
        let own = self.tools.iter().filter(|tool| tool.is_on(native, switches)).map(Mapping::spec);
        own.chain(native.iter().filter(|spec| !is_taken(&spec.name)).cloned()).collect()
    }

    /// The action and the arguments that a call means. Hooks, rules and the gate see only these.
    pub fn translate(&self, name: &str, mut arguments: Value) -> (String, Value) {
        let Some(tool) = self.tools.iter().find(|tool| tool.name == name) else { return (name.into(), arguments) };
        let given = tool.arguments.iter().filter_map(|argument| {
            let value = arguments.get_mut(&argument.name).map(Value::take).filter(|value| !value.is_null())?;
            let to = Some(argument.to.as_ref().unwrap_or(&argument.name)).filter(|to| !to.is_empty())?;
            Some((to.clone(), argument.convert(value)))
        });
        let mut native: Map<String, Value> = given.collect();
        native.extend(tool.fixed.clone());
        (tool.action.clone(), native.into())
    }
}

impl Mapping {
    fn is_on(&self, native: &[Spec], switches: &Tools) -> bool {
        let has = |action: &str| native.iter().any(|spec| spec.name == action);
        match self.action.as_str() {
            "find_files" => has("read_file"),
            "apply_patch" => has("apply_patch") || has("edit_file"),
            "view_image" => has("view_image") || (has("read_file") && switches.allows("view_image")),
            // They need no back end and reach nothing, so choosing the harness is setting them up.
            action @ ("update_plan" | "request_user_input") => switches.allows(action),
            action => has(action),
        }
    }

    fn spec(&self) -> Spec {
        let properties: Value = self.arguments.iter().map(|it| (it.name.as_str(), it.schema())).collect();
        let required: Vec<&String> = self.arguments.iter().filter(|it| it.required).map(|it| &it.name).collect();
        let parameters = json!({"type": "object", "properties": properties, "required": required});
        Spec { name: self.name.clone(), description: self.description.clone(), parameters }
    }
}

impl Argument {
    fn schema(&self) -> Value {
        let mut schema = json!({"type": self.kind});
        if !self.values.is_empty() {
            schema["enum"] = json!(self.values);
        }
        if let Some(items) = &self.items {
            schema["items"] = items.clone();
        }
        schema
    }

    /// A value of the wrong type passes unchanged, for the action to refuse in its own words.
    fn convert(&self, mut value: Value) -> Value {
        for item in value.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            for (from, to) in &self.rename {
                if let Some(moved) = item.remove(from) {
                    item.insert(to.clone(), moved);
                }
            }
        }
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        match self.times.zip(number) {
            Some((times, number)) => ((number * f64::from(times)) as i64).into(),
            None => value,
        }
    }
}
