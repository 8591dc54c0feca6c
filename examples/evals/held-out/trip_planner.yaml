# Model-written, model-labelled conversations, set aside for scoring. Do not tune on them.
agent: ../../../usecases/web/agentic-bot/workflows/trip_planner.json
stubs:
  ReadPage:
    description: Read the text of a web page.
    parameters: {type: object, properties: {url: {type: string}}, required: [url]}
    python: |
      def run(url):
          return {"url": url, "text": "Visitors come for the old town, the museums and the markets."}
conversations:
  - name: hanoi for a first visit
    turns:
      - user: Never been to Vietnam. Would Hanoi keep me busy for five days? Look into it pls
        call: ScoutDestination
        arguments: {place: ~Hanoi}
      - user: right, let's do it. flight from Hong Kong, leaving 20 October
        calls:
          - call: ArrangeFlight
            arguments: {origin: [~Hong Kong, HKG, null], destination: [~Hanoi, HAN], date: [$10-20, null], date_of: [departure, null]}
          - call: SearchFlights
            arguments: {origin: [~Hong Kong, HKG], destination: [~Hanoi, HAN], date: $10-20}
  - name: porto booked and then scouted
    turns:
      - user: Already made my mind up, I just need a flight to Porto out of Brussels on April 27
        calls:
          - call: ArrangeFlight
            arguments: {origin: [~Brussels, BRU, null], destination: [~Porto, OPO], date: [$04-27, null], date_of: [departure, null]}
          - call: SearchFlights
            arguments: {origin: [~Brussels, BRU], destination: [~Porto, OPO], date: $04-27}
      - user: money's tight so lowest fare, go for it
        call: BookTicket
        row: {lowest: price_usd}
        then: approve
      - user: now what sights shouldn't I miss while I'm there?
        call: ScoutDestination
        arguments: {place: ~Porto}
