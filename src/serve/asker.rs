//! Has the client put a question to the person who uses it.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;

use super::activity::{Activity, View};
use super::conversation::State;
use super::item::Item;
use super::rpc::Peer;
use crate::gate::Inquiry;
use crate::gate::approval::{Answer, Approver, Question};

pub struct Asker {
    pub who: String,
    pub peer: Rc<Peer>,
    pub state: Rc<State>,
}

impl Approver for Asker {
    fn who(&self) -> String {
        self.who.clone()
    }

    fn ask<'a>(&'a mut self, question: &'a Question) -> Pin<Box<dyn Future<Output = Answer> + 'a>> {
        Box::pin(async move {
            let State { activity, cancel, is_busy, .. } = &*self.state;
            // Between turns no client expects a question.
            let may_ask = is_busy.get() && !cancel.is_requested();
            let Some((item, view)) = may_ask.then(|| activity.borrow_mut().ask(question)).flatten() else {
                return Answer::No;
            };
            let (method, params) = view.question(&item, question);
            let mut pending = self.peer.request(method, params);
            let mut open = OpenQuestion { activity, view: &*view, item, request: pending.id, answer: None };
            // A client that leaves has its turns cancelled, which ends this wait.
            if let Some(result) = cancel.or(pending.result()).await {
                open.answer = Some(view.answer(result).unwrap_or_else(|| {
                    cancel.request();
                    Answer::No
                }));
            }
            open.answer.unwrap_or(Answer::No)
        })
    }

    fn inquire<'a>(&'a mut self, questions: &'a [Inquiry]) -> Pin<Box<dyn Future<Output = Vec<String>> + 'a>> {
        Box::pin(async move {
            let view = self.state.activity.borrow().view();
            let Some((view, (method, params))) = view.and_then(|view| Some((view.clone(), view.inquiry(questions)?)))
            else {
                return Vec::new();
            };
            let mut pending = self.peer.request(method, params);
            let result = self.state.cancel.or(pending.result()).await;
            view.resolved(pending.id, result.is_some());
            let result = result.unwrap_or_default();
            let answer = |(index, inquiry): (usize, &Inquiry)| {
                let given = result["answers"][inquiry.key(index)]["answers"].as_array()?;
                Some(given.iter().filter_map(|it| it.as_str()).collect::<Vec<_>>().join(", "))
                    .filter(|it| !it.is_empty())
            };
            questions.iter().enumerate().map_while(answer).collect()
        })
    }
}

/// Closes the question for the client too, even if whoever asked it stops waiting.
struct OpenQuestion<'a> {
    activity: &'a RefCell<Activity>,
    view: &'a dyn View,
    item: Item,
    request: u64,
    answer: Option<Answer>,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        self.view.resolved(self.request, self.answer.is_some());
        self.activity.borrow_mut().answered(self.item.clone(), self.answer.unwrap_or(Answer::No));
    }
}
