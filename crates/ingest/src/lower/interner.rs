//! Gives equal values one allocation. Replicas then cost little memory, and the engine compiles their rules once.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_api::wire::StringMap;
use plimsoll_api::wire::meta::ResourceList;
use plimsoll_engine::model::{Labels, Name, PodRules, Resources};

#[derive(Debug, Default)]
pub struct Interner {
    names: HashSet<Name>,
    labels: HashMap<StringMap, Labels>,
    resources: HashMap<ResourceList, Resources>,
    rules: HashSet<Arc<PodRules>>,
}

impl Interner {
    pub fn name(&mut self, text: &str) -> Name {
        self.names.get(text).cloned().unwrap_or_else(|| {
            let name = Name::from(text);
            self.names.insert(name.clone());
            name
        })
    }

    /// Absent for the empty text.
    pub fn optional_name(&mut self, text: &str) -> Option<Name> {
        (!text.is_empty()).then(|| self.name(text))
    }

    pub fn labels(&mut self, map: StringMap) -> Labels {
        self.labels.get(&map).cloned().unwrap_or_else(|| {
            let labels: Labels = map.iter().map(|(key, value)| (self.name(key), self.name(value))).collect();
            self.labels.insert(map, labels.clone());
            labels
        })
    }

    pub fn resources(&mut self, list: ResourceList) -> Resources {
        self.resources.get(&list).cloned().unwrap_or_else(|| {
            let resources: Resources =
                list.iter().map(|(name, amount)| (self.name(name), amount.amount(name))).collect();
            self.resources.insert(list, resources.clone());
            resources
        })
    }

    pub fn rules(&mut self, rules: PodRules) -> Arc<PodRules> {
        self.rules.get(&rules).cloned().unwrap_or_else(|| {
            let shared = Arc::new(rules);
            self.rules.insert(Arc::clone(&shared));
            shared
        })
    }
}
