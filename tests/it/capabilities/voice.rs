//! Speech in and out. `INTERPRETER_TEST_WHISPER` names a real recogniser; `scripts/test` sets one up.

use super::beside;
use crate::support::http::{Server, respond};
use crate::support::*;

/// A WAV header with no true sound behind it, for back ends that do not listen.
const SOUND: &[u8] =
    b"RIFF\x2c\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0data\x08\0\0\0unspoken";

#[test]
fn a_spoken_sentence_is_carried_out_and_answered_aloud() {
    let Ok(whisper) = std::env::var("INTERPRETER_TEST_WHISPER") else {
        return skipped("INTERPRETER_TEST_WHISPER is not set");
    };
    if !has_program("espeak-ng") {
        return;
    }
    let model = Model::thinking(Wire::Chat, |request| match request.body.to_lowercase() {
        body if body.contains("\"role\":\"tool\"") => say("The new folder is ready for you."),
        body if body.contains("make a new folder") => shell("mkdir made"),
        _ => say("I did not catch that."),
    });
    let world = World::with(&model);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ecosystem/whisper.py");
    let tools = super::bring_in(&world, &[script.as_ref(), whisper.as_ref()]);
    let (script, whisper) = (tools.join("whisper.py"), tools.join(std::path::Path::new(&whisper).file_name().unwrap()));
    world.add_config(&format!(
        "[voice]\ntranscribe = [\"python3\", {script:?}, {whisper:?}]\nspeak = [\"espeak-ng\", \"-v\", \"en-us\", \"-s\", \"140\", \"--stdout\"]"
    ));
    world.bash("espeak-ng -v en-us -s 140 -w said.wav 'Please make a new folder for me.'").ok();
    let run = world.run(&["exec", "-s", "workspace-write", "--audio", "said.wav", "--speak-to", "answer.wav"]).ok();
    assert!(world.has("made"), "{}", run.err);
    assert_has(&run.err.to_lowercase(), "heard: please make a new folder");
    assert_has(
        &world.bash(&format!("python3 {script:?} {whisper:?} < answer.wav")).ok().out.to_lowercase(),
        "is ready",
    );
    assert!(!world.home.join("recordings").exists());
}

#[test]
fn servers_are_asked_as_the_openai_api_says_and_audio_is_kept_only_if_asked() {
    let server = Server::start(|request, stream| match request.path.as_str() {
        "/v1/audio/transcriptions" => respond(stream, 200, "", r#"{"text":" Say hello. "}"#),
        _ => respond(stream, 200, "", SOUND),
    });
    let model = Model::new([say("Hello."), say("Hello.")]);
    let world = World::with(&model);
    world.add_config(&format!(
        "{}[voice]\ntranscribe = {{provider = \"beside\", model = \"ear\"}}\n\
         speak = {{provider = \"beside\", model = \"mouth\", voice = \"low\"}}\nplay = [\"tee\", {:?}]",
        beside(&server),
        world.user.join("played"),
    ));
    world.put("said.wav", SOUND);
    assert_eq!(world.run(&["exec", "--audio", "said.wav", "--speak"]).ok().out, "Hello.\n");
    assert_eq!(model.said().last().unwrap(), "Say hello.");
    let [heard, spoken] = &server.requests()[..] else { panic!() };
    assert_has(&heard.headers["content-type"], "multipart/form-data; boundary=");
    ["name=\"file\"; filename=", "unspoken", "name=\"model\"\r\n\r\near"]
        .iter()
        .for_each(|it| assert_has(&heard.body, it));
    assert_eq!(spoken.path, "/v1/audio/speech");
    assert_eq!(["model", "voice", "input"].map(|field| spoken.json()[field].clone()), ["mouth", "low", "Hello."]);
    assert_eq!(std::fs::read(world.user.join("played")).unwrap(), SOUND);
    assert!(!world.home_holds("unspoken"));
    world.run(&["exec", "-c", "voice.keep=true", "--audio", "said.wav"]).ok();
    assert!(world.home_holds("unspoken"));
}

#[test]
fn a_recogniser_can_write_nothing_and_its_failures_are_told() {
    let model = Model::new([]);
    let world = World::with(&model);
    world.put("said.wav", SOUND);
    world.put("said.txt", "words");
    let hear = |program: &str, file: &str| {
        world.run(&["exec", "-s", "workspace-write", "-c", &format!("voice.transcribe={program}"), "--audio", file])
    };
    world.run(&["exec", "--audio", "said.wav"]).fails(&["`voice.transcribe` is not set"]);
    hear(r#"["true"]"#, "said.wav").fails(&["no words were heard"]);
    hear(r#"["true"]"#, "said.txt").fails(&["not a recording"]);
    hear(r#"["true"]"#, "none.wav").fails(&["does not exist"]);
    hear(r#"["no-such-recogniser"]"#, "said.wav").fails(&["not installed"]);
    hear(r#"["tee", "copy.wav"]"#, "said.wav").fails(&["status 1", "Read-only"]);
    assert!(!world.has("copy.wav") && model.requests().is_empty());
}

#[test]
fn push_to_talk_shows_the_transcript_for_correction() {
    let model = Model::new([say("Tidied.")]);
    let world = World::trusting(&model);
    world.add_config("[voice]\nrecord = [\"sh\", \"-c\", \"printf samples; touch ~/on; exec sleep 60\"]\ntranscribe = [\"echo\", \"tidy up\"]");
    let terminal = world.at_prompt(&[]);
    terminal.press("\x13").wait_for("Listening");
    wait_until("the recorder has begun", || world.user.join("on").exists());
    terminal.send("").wait_for("Enter sends it").wait_for("tidy up");
    assert!(model.requests().is_empty());
    terminal.send(" here").wait_for("Tidied.").quit();
    assert_eq!(model.said().last().unwrap(), "tidy up here");
}

#[test]
fn a_missing_microphone_is_a_clear_error() {
    if !has_program("arecord") {
        return;
    }
    let world = World::trusting(&Model::new([]));
    world.add_config("[voice]\nrecord = [\"arecord\", \"-q\", \"-D\", \"hw:31\"]\ntranscribe = [\"true\"]");
    world.at_prompt(&[]).send("/voice").wait_for("nothing came from the microphone").quit();
}
