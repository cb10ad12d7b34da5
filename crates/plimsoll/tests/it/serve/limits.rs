use super::*;

#[test]
fn a_body_is_limited_however_it_comes() {
    let server = Server::start("--max-body 16Ki");
    let padded = |length: usize| format!("{:length$}", request().to_string());
    let post = |encoding, body: &[u8]| server.call("POST", "/v1/advice", &[("content-encoding", encoding)], body);
    for (length, status) in [(16_384, 200), (16_385, 413)] {
        assert_eq!(post("identity", padded(length).as_bytes()).status, status);
        assert_eq!(post("gzip", &gzip(padded(length).as_bytes())).status, status);
        let chunks = format!("{length:x}\r\n{}\r\n0\r\n\r\n", padded(length));
        assert_eq!(status_of(&mut server.open("Transfer-Encoding: chunked", &chunks)), status);
    }
    // More than the socket holds, so the client is still sending when it is refused.
    post("identity", &vec![b' '; 8 << 20]).problem(413);
    assert_eq!(status_of(&mut server.open("Content-Length: 99999999999\r\nExpect: 100-continue", "")), 413);
}

#[test]
fn a_full_queue_refuses_and_a_client_that_hangs_up_frees_its_place() {
    let server = Server::start("--max-parallel 1 --max-queue 1 --timeout 1h");
    let running = server.open_with(&endless_request());
    server.shows("plimsoll_simulations_running 1");
    let waiting = server.open_with(&request());
    server.shows("plimsoll_simulations_waiting 1");
    let refused = server.advise(&request());
    refused.problem(429);
    assert_eq!((refused.header("retry-after"), server.get("/readyz").status), ("1", 200));

    drop(waiting);
    server.shows("plimsoll_simulations_waiting 0");
    server.call("POST", "/v1/advice?timeout=50ms", &[], request().to_string().as_bytes()).problem(408);
    let mut next = server.open_with(&request());
    server.shows("plimsoll_simulations_waiting 1");
    drop(running);
    assert_eq!(server.logged("request ended")["outcome"], "hung_up");
    assert_eq!(status_of(&mut next), 200);
    server.shows("plimsoll_cancellation_duration_seconds_count 1");
}

#[test]
fn a_client_that_hangs_up_on_the_stream_stops_the_work() {
    let server = Server::start("--timeout 1h");
    assert_eq!(status_of(&mut server.open_with(&endless_request())), 200);
    assert_eq!(server.logged("request ended")["outcome"], "hung_up");
}

#[test]
fn a_request_cannot_ask_for_more_time_than_the_server_gives() {
    let server = Server::start("--timeout 1s");
    let reply = server.call("POST", "/v1/advice?timeout=1h", &[], endless_request().to_string().as_bytes());
    // Which of the two depends on whether the input had been read by then.
    let problem = if reply.status == 200 { reply.lines()[0]["error"].clone() } else { reply.problem(408) };
    assert_eq!(problem["status"], 408);
    server.shows("plimsoll_simulations_running 0");
}

#[test]
fn a_stop_finishes_what_it_can_and_tells_the_others() {
    let mut server = Server::start("--stop-delay 1h --timeout 1h --max-parallel 2");
    let endless = server.begin("POST", "/v1/advice", &[], endless_request().to_string().as_bytes());
    server.terminate();
    server.get("/readyz").problem(503);
    assert_eq!((server.get("/healthz").status, server.advise(&request()).status), (200, 200));

    server.signal();
    let [line] = finish(endless).lines().try_into().unwrap();
    assert_eq!(json!([line["error"]["status"], line["last"], line["requestRef"]["id"]]), json!([503, true, "r-1"]));
    assert!(line.get("advice").is_none() && server.child.wait().unwrap().success());
}

#[test]
fn a_stop_waits_for_a_request_that_is_under_way() {
    let mut server = Server::start("--stop-timeout 1h");
    let body = request().to_string();
    let mut stream = server.open(&format!("Content-Length: {}", body.len()), "");
    server.shows("plimsoll_simulations_waiting 1");
    server.terminate();
    stream.write_all(body.as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.contains(r#""advice":"#) && reply.contains(r#""last":true"#), "{reply}");
    assert!(server.child.wait().unwrap().success());
}
