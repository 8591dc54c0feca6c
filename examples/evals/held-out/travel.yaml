# Model-labelled conversations, set aside for scoring. docs/guides/evaluation.md has the method.
agent: ../../../usecases/web/agentic-bot/workflows/travel_agent.json
conversations:
  - name: denver to nashville on a budget
    turns:
      - user: Hi, looking for a one way from Denver to Nashville on May 9
        call: SearchFlights
        arguments: {origin: [~Denver, DEN], destination: [~Nashville, BNA], date: $05-09}
      - user: whichever costs the least is fine, book it
        call: BookTicket
        row: {lowest: price_usd}
        then: approve
  - name: visiting a sister in lisbon
    turns:
      - user: my sister just had a baby so I need to get over to Lisbon
      - user: I'm in Dublin
      - user: day after tomorrow if possible
        call: SearchFlights
        arguments: {origin: [~Dublin, DUB], destination: [~Lisbon, LIS], date: $today+2}
      - user: I'll take the second one please
        call: BookTicket
        row: {position: 2}
        then: approve
  - name: conference date was wrong
    turns:
      - user: Flights Toronto to Chicago, October 14th
        call: SearchFlights
        arguments: {origin: [~Toronto, YYZ], destination: [~Chicago, ORD], date: $10-14}
      - user: ugh sorry, just checked and the conference starts earlier. can you do the 12th
        call: SearchFlights
        arguments: {origin: [~Toronto, YYZ], destination: [~Chicago, ORD], date: $10-12}
  - name: prague in december
    turns:
      - user: Is there anything fun going on in Prague in December?
        call: FindEvents
        arguments: {city: ~Prague, month: ~Dec}
      - user: and Budapest, same month?
        call: FindEvents
        arguments: {city: ~Budapest, month: ~Dec}
  - name: thumbs on a phone to barcelona
    turns:
      - user: need a flihgt from manchester to barcelna tomorow
        call: SearchFlights
        arguments: {origin: [~Manchester, MAN], destination: [~Barcelona, barcelna, BCN], date: $today+1}
      - user: what time does the first one land
      - user: ok book that one
        call: BookTicket
        row: {position: 1}
        then: approve
  - name: second thoughts about the seattle flight
    turns:
      - user: Could you check what's flying from Phoenix to Seattle on Thursday?
        call: SearchFlights
        arguments: {origin: [~Phoenix, PHX], destination: [~Seattle, SEA], date: $thursday}
      - user: Let's do {row3.flight_id}
        call: BookTicket
        row: {position: 3}
        then: reject
      - user: Sorry, that's more than I want to spend. Give me the cheapest instead
        call: BookTicket
        row: {lowest: price_usd}
        then: approve
  - name: montreal events and then a flight
    turns:
      - user: what's on in Montreal in June
        call: FindEvents
        arguments: {city: [~Montreal, ~Montréal], month: ~Jun}
      - user: Nice. Find me a flight there from Boston on June 6
        call: SearchFlights
        arguments: {origin: [~Boston, BOS], destination: [~Montreal, ~Montréal, YUL], date: $06-06}
      - user: thanks, I'll talk it over with my wife first
  - name: morning greeting and airport codes
    turns:
      - user: Good morning! How's your day going?
      - user: I need SIN to BKK on 3 February
        call: SearchFlights
        arguments: {origin: [SIN, ~Singapore], destination: [BKK, ~Bangkok], date: $02-03}
  - name: origin given last
    turns:
      - user: how much is it to fly to Cancun on March 21
      - user: oh right, from Houston
        call: SearchFlights
        arguments: {origin: [~Houston, IAH], destination: [~Cancun, ~Cancún, CUN], date: $03-21}
      - user: are those all direct?
  - name: out to melbourne and back
    turns:
      - user: Brisbane to Melbourne on 18 November please
        call: SearchFlights
        arguments: {origin: [~Brisbane, BNE], destination: [~Melbourne, MEL], date: $11-18}
      - user: The ${row1.price_usd} one works for me
        call: BookTicket
        row: {position: 1}
        then: approve
      - user: Great, now I need to get home again on the 23rd
        call: SearchFlights
        arguments: {origin: [~Melbourne, MEL], destination: [~Brisbane, BNE], date: $11-23}
  - name: flight dropped for things to do
    turns:
      - user: I want to book a flight
      - user: actually hold off on that, first tell me what there is to do in Copenhagen in August
        call: FindEvents
        arguments: {city: ~Copenhagen, month: ~Aug}
  - name: meeting moved to milan
    turns:
      - user: I have to be in Rome for work, leaving Amsterdam three days from now. What have you got?
        call: SearchFlights
        arguments: {origin: [~Amsterdam, AMS], destination: [~Rome, FCO], date: $today+3}
      - user: they've just moved the meeting to Milan, same day
        call: SearchFlights
        arguments: {origin: [~Amsterdam, AMS], destination: [~Milan, MXP], date: $today+3}
