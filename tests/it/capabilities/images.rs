//! Images in requests and results, for models with and without vision.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::beside;
use crate::support::http::{Server, respond};
use crate::support::*;

const VIEW: &str = "[tools]\nview_image = true\n";

/// The size of each image in a request, on any wire.
fn sizes(value: &Value) -> Vec<(u32, u32)> {
    match value {
        Value::String(text) => {
            let bytes = BASE64_STANDARD.decode(text.rsplit(',').next().unwrap()).unwrap_or_default();
            image::load_from_memory(&bytes).into_iter().map(|image| (image.width(), image.height())).collect()
        }
        Value::Array(all) => all.iter().flat_map(sizes).collect(),
        Value::Object(all) => all.values().flat_map(sizes).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn images_reach_every_wire_at_a_size_that_it_takes() {
    for (wire, side) in Wire::ALL.into_iter().zip([2048, 2048, 1568]) {
        let model = Model::on(wire, [call("view_image", json!({"path": "small.png"})), say("seen"), say("again")]);
        let world = World::with(&model);
        world.add_config(VIEW);
        world.put("wide.png", picture(side * 2, 16));
        world.put("small.png", picture(40, 30));
        world.run(&["exec", "-i", "wide.png", "--", "look"]).ok();
        assert_eq!(sizes(&model.last().json()), [(side, 8), (40, 30)], "{wire:?}");
        assert_lacks(&model.last().body, "\"text\":\"\"");
        world.run(&["exec", "resume", "--last", "more"]).ok();
        assert_eq!(sizes(&model.last().json()).len(), 2);
    }
}

#[test]
fn a_corrupt_image_is_a_clear_error() {
    let model = Model::new([call("view_image", json!({"path": "cut.png"})), say("no")]);
    let world = World::with(&model);
    world.add_config(VIEW);
    world.put("cut.png", &picture(400, 300)[..120]);
    world.run(&["exec", "-i", "cut.png", "--", "look"]).fails(&["cut.png", "corrupt"]);
    assert!(model.requests().is_empty());
    world.exec().ok();
    assert_has(&model.results()[0], "corrupt");
}

#[test]
fn a_model_that_refuses_images_gets_a_description_and_is_told_whose() {
    let model = Model::new([refusal(400, "image input is not supported"), say("stripes"), say("still")]);
    let seer = Model::new([say("Red stripes.")]);
    let world = World::with(&model);
    world.add_config(
        &(beside(&seer.server) + "wire_api = \"chat\"\n[images]\ndescribe = {provider = \"beside\", model = \"seer\"}"),
    );
    world.put("a.png", picture(40, 30));
    assert_has(&world.run(&["exec", "-i", "a.png", "--", "look"]).ok().err, "description by seer");
    assert_eq!(model.requests().iter().map(|it| sizes(&it.json()).len()).collect::<Vec<_>>(), [1, 0]);
    assert_has(&model.last().body, "seer described this one");
    world.run(&["exec", "resume", "--last", "more"]).ok();
    assert_has(&model.last().body, "Red stripes.");
    assert_eq!((sizes(&seer.last().json()), seer.requests().len()), (vec![(40, 30)], 1));
}

#[test]
fn a_model_without_vision_gets_ocr_or_a_clear_error() {
    let model = Model::new([say("read")]);
    let world = World::with(&model);
    world.put("a.png", include_bytes!("invoice.png"));
    world.add_config("[images]\nvision = false");
    world.run(&["exec", "-i", "a.png", "--", "look"]).fails(&["cannot see images", "images.ocr"]);
    if has_program("tesseract") {
        world.run(&["exec", "-c", "images.ocr=true", "-i", "a.png", "--", "look"]).ok();
        assert_has(&model.last().body, "OCR read the text");
        assert_has(&model.last().body, "Invoice 4711");
    }
}

#[test]
fn a_generated_image_is_saved_under_the_policy() {
    let answer = json!({"data": [{"b64_json": BASE64_STANDARD.encode(picture(64, 48))}]}).to_string();
    let painter = Server::start(move |_, stream| respond(stream, 200, "", &answer));
    let make = |path: &str| call("generate_image", json!({"prompt": "stripes", "path": path, "size": "64x48"}));
    let model = Model::new([make("a.jpg"), make("a.jpg"), make("a.txt"), make("../out.png"), say("made")]);
    let world = World::with(&model);
    world.add_config(&(beside(&painter) + "[images]\ngenerate = {provider = \"beside\", model = \"painter\"}"));
    world.exec().ok();
    assert!(std::fs::read(world.work.join("a.jpg")).unwrap().starts_with(b"\xff\xd8"));
    assert_has(&model.results()[1], "exists");
    assert!(!world.has("a.txt") && !world.has("../out.png"));
    let request = &painter.requests()[0];
    assert_eq!(request.path, "/v1/images/generations");
    assert_eq!([&request.json()["model"], &request.json()["prompt"]], ["painter", "stripes"]);
}

#[test]
fn a_copied_image_goes_with_the_next_message() {
    let model = Model::new([say("Stripes seen.")]);
    let world = World::trusting(&model);
    let (programs, copied) = (world.user.join("bin"), world.user.join("copied.png"));
    world.put(&copied, picture(40, 30));
    world.put(programs.join("xclip"), format!("#!/bin/sh\nexec /bin/cat {copied:?}\n"));
    world.bash(&format!("chmod +x {programs:?}/xclip")).ok();
    let mut command = world.leader(BINARY, &[]);
    command.env("PATH", format!("{}:/usr/bin:/bin", programs.display()));
    let terminal = terminal::Terminal::start(&world, command);
    terminal.wait_for("›").press("\x16").wait_for("40 by 30").send("what is it").wait_for("Stripes seen.").quit();
    assert_eq!(sizes(&model.last().json()), [(40, 30)]);
}
