// Print word boundaries: npm install, then node subscriber.mjs ENDPOINT
import { decode } from "@msgpack/msgpack";
import { Subscriber } from "zeromq";

const endpoint = process.argv[2];
const socket = new Subscriber();
socket.subscribe("boundary/word/", "status/");
socket.connect(endpoint);

for await (const [_topic, body] of socket) {
  const event = decode(body);
  if (event.type === "boundary") {
    console.log(event.stream, event.edge, event.sample);
  } else if (event.type === "end") {
    break;
  }
}
socket.close();
