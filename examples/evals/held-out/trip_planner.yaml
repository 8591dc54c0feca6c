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
  - name: budapest on a friend's word
    turns:
      - user: A friend keeps raving about Budapest. Can you research it for me?
        call: ScoutDestination
        arguments: {place: ~Budapest}
      - user: Sold! I want to fly out of Dublin on 9 June, sort the flight out please
        calls:
          - call: ArrangeFlight
            arguments: {origin: [~Dublin, DUB, null], destination: [~Budapest, BUD], date: [$06-09, null], date_of: [departure, null]}
          - call: SearchFlights
            arguments: {origin: [~Dublin, DUB], destination: [~Budapest, BUD], date: $06-09}
      - user: number 2 works
        call: BookTicket
        row: {position: 2}
        then: approve
  - name: bangkok put off
    turns:
      - user: book me a flight, Perth to Bangkok, March 28
        calls:
          - call: ArrangeFlight
            arguments: {origin: [~Perth, PER, null], destination: [~Bangkok, BKK], date: [$03-28, null], date_of: [departure, null]}
          - call: SearchFlights
            arguments: {origin: [~Perth, PER], destination: [~Bangkok, BKK], date: $03-28}
      - user: hmm no. I don't want a flight any more, drop it
        call: finish
      - user: what's worth seeing in Melbourne?
        call: ScoutDestination
        arguments: {place: ~Melbourne}
  - name: copenhagen a week later
    turns:
      - user: Hello! Are you the one who helps with trips?
      - user: Great. I need a plane ticket from Edinburgh to Copenhagen for October 7
        calls:
          - call: ArrangeFlight
            arguments: {origin: [~Edinburgh, EDI, null], destination: [~Copenhagen, CPH], date: [$10-07, null], date_of: [departure, null]}
          - call: SearchFlights
            arguments: {origin: [~Edinburgh, EDI], destination: [~Copenhagen, CPH], date: $10-07}
      - user: My mistake, I meant October 17
        call: SearchFlights
        arguments: {origin: [~Edinburgh, EDI], destination: [~Copenhagen, CPH], date: $10-17}
