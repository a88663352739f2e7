//! Weighs how well a recipe's terms fit a request's. The weights were set on labelled requests.

use std::collections::{BTreeMap, HashMap};

use super::terms::{Term, Terms};
use super::wording::Place;

/// From this score on, a recipe is very likely the same job.
const SURE: f32 = 16.0;
/// What a term counts for when it is only among a recipe's other words, and when another recipe has it already.
const ASIDE: f32 = 0.7;
const COVERED: f32 = 0.4;
/// A word that no more recipes know is foreign to them.
const FEW: f32 = 2.0;
/// What the request may leave out of a wording, and still be the very job.
const SLIGHT: f32 = 2.0;

/// A recipe's terms.
#[derive(Default)]
pub struct Profile {
    pub wordings: Vec<Terms>,
    /// The share of its wordings that have each term. It is 0 for those that are only among its other words.
    shares: BTreeMap<Term, f32>,
}

/// How many recipes know each term, and how many there are.
pub struct Uses(HashMap<Term, f32>, f32);

pub struct Scorer<'a> {
    asked: Terms,
    uses: &'a Uses,
    has_foreign_word: bool,
}

impl Profile {
    pub fn new(wordings: Vec<Terms>, other: Terms) -> Self {
        let share = (wordings.len() as f32).recip();
        let mut shares: BTreeMap<Term, f32> = other.into_iter().map(|term| (term, 0.0)).collect();
        wordings.iter().flatten().for_each(|term| *shares.entry(term.clone()).or_default() += share);
        Self { wordings, shares }
    }
}

impl Uses {
    pub fn count<'a>(profiles: impl ExactSizeIterator<Item = &'a Profile>) -> Self {
        // An owner's short book must not make every word common.
        let (mut uses, total) = (HashMap::new(), profiles.len().max(500) as f32);
        profiles.flat_map(|it| it.shares.keys()).for_each(|term| *uses.entry(term.clone()).or_default() += 1.0);
        Self(uses, total)
    }

    fn is_foreign(&self, term: &Term) -> bool {
        matches!(term, Term::Word(_)) && self.0.get(term).is_none_or(|uses| *uses <= FEW)
    }
}

impl<'a> Scorer<'a> {
    pub fn new(asked: Terms, uses: &'a Uses) -> Self {
        Self { has_foreign_word: asked.iter().any(|term| uses.is_foreign(term)), asked, uses }
    }

    /// What `beside` has already counts for less.
    pub fn score(&self, profile: &Profile, beside: &Profile) -> f32 {
        let asked = self.asked.iter().map(|term| {
            let is_covered = beside.shares.contains_key(term) && !is_kind(term);
            self.weight(term)
                * match (profile.shares.get(term), term) {
                    (Some(share), _) => (ASIDE + (1.0 - ASIDE) * share) * if is_covered { COVERED } else { 1.0 },
                    (None, Term::Format(_)) => -0.8,
                    (None, Term::Does(_)) if !is_covered => -0.9,
                    (None, _) if is_kind(term) => -0.5,
                    (None, _) => 0.0,
                }
        });
        let unasked = profile.shares.iter().filter(|(term, _)| !self.may_be_asked(term)).map(|(term, share)| {
            let cost = match term {
                Term::Pair(..) => return 0.0,
                Term::Placeholder(_) => 0.8,
                // The worst way to be wrong.
                Term::Does(verb) if verb == "delete" => 3.0,
                _ if is_kind(term) => 1.0,
                _ => 0.7,
            };
            self.weight(term) * cost * share.powi(2)
        });
        asked.sum::<f32>() - unasked.sum::<f32>() - self.least_unsaid(profile) * 0.1
    }

    /// From 0 to 1. A short request cannot score much.
    pub fn sureness(&self, score: f32) -> f32 {
        (score / self.asked.iter().map(|term| self.weight(term)).sum::<f32>().min(SURE)).min(1.0)
    }

    pub fn is_the_very_job(&self, profile: &Profile) -> bool {
        let counts = |term: &&Term| !matches!(term, Term::Pair(..) | Term::Holds(_));
        let takes_a_value = profile.shares.contains_key(&Term::Placeholder("value"));
        let is_met = |term: &Term| {
            profile.shares.get(term).is_some_and(|share| *share > 0.0) || (takes_a_value && self.uses.is_foreign(term))
        };
        let always_said = profile.shares.iter().filter(|(_, share)| **share > 0.9).map(|(term, _)| term);
        self.asked.iter().filter(counts).all(is_met)
            && always_said.filter(counts).all(|term| self.may_be_asked(term))
            && self.least_unsaid(profile) <= SLIGHT
    }

    /// Whether the request has a word that neither this recipe nor jobs in general use.
    pub fn is_off_topic(&self, profile: &Profile) -> bool {
        self.asked.iter().any(|term| self.uses.is_foreign(term) && !profile.shares.contains_key(term))
    }

    pub fn distance(&self, wording: &Terms) -> f32 {
        wording.symmetric_difference(&self.asked).map(|term| self.weight(term)).sum()
    }

    /// A foreign word may well be the value that a recipe takes.
    fn may_be_asked(&self, term: &Term) -> bool {
        self.asked.contains(term) || (self.has_foreign_word && *term == Term::Placeholder("value"))
    }

    /// Each wording says the whole job, so a request for that job leaves out little of at least one.
    fn least_unsaid(&self, profile: &Profile) -> f32 {
        let is_unsaid = |term: &&Term| matches!(term, Term::Word(_)) && !self.asked.contains(term);
        let unsaid = |wording: &Terms| wording.iter().filter(is_unsaid).map(|term| self.weight(term)).sum();
        profile.wordings.iter().map(unsaid).fold(f32::MAX, f32::min)
    }

    fn weight(&self, term: &Term) -> f32 {
        let rarity = (self.uses.1 / self.uses.0.get(term).unwrap_or(&1.0)).ln();
        match term {
            Term::Format(_) => 5.0,
            Term::Word(_) if is_kind(term) => 5.0,
            Term::Named(Place::File) => 3.5,
            Term::Does(_) => rarity.max(3.5),
            Term::Looks | Term::Changes | Term::Placeholder("ending") => 3.0,
            Term::Named(Place::Folder) | Term::Placeholder(_) => 2.0,
            Term::Layout("many") => 1.5,
            Term::Word(_) | Term::Named(_) | Term::Several(_) | Term::Layout("which") => rarity,
            Term::Side(..) => rarity * 0.8,
            Term::Holds(_) => rarity * 0.6,
            Term::Layout(_) => rarity * 0.5,
            Term::Pair(..) => rarity * 0.45,
        }
    }
}

/// A recipe that differs in one of these is for another kind of job.
fn is_kind(term: &Term) -> bool {
    matches!(term, Term::Looks | Term::Changes | Term::Format(_) | Term::Named(Place::File | Place::Folder))
        || matches!(term, Term::Word(word) if word == "except")
}
