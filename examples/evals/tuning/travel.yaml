# Model-labelled conversations. The prompts were tuned on these.
agent: ../../../usecases/web/agentic-bot/workflows/travel_agent.json
conversations:
  - name: one detail at a time
    turns:
      - user: I want to book a flight
      - user: From San Francisco
      - user: To New York
      - user: March 3
        call: SearchFlights
        arguments: {origin: San Francisco, destination: New York, date: $03-03}
      - user: The cheapest
        call: BookTicket
        row: {lowest: price_usd}
        then: approve

  - name: all at once
    turns:
      - user: Find me flights from London to Paris tomorrow
        call: SearchFlights
        arguments: {origin: London, destination: Paris, date: $today+1}
      - user: I'll take the first one
        call: BookTicket
        row: {position: 1}
        then: approve
      - user: Thanks, that's all

  - name: by flight number
    turns:
      - user: Book a flight from Boston to Chicago next Friday
        call: SearchFlights
        arguments: {origin: Boston, destination: Chicago, date: $friday}
      - user: "{row2.flight_id} please"
        call: BookTicket
        row: {position: 2}
        then: approve

  - name: date corrected after the search
    turns:
      - user: flights from Berlin to Rome on June 10
        call: SearchFlights
        arguments: {origin: Berlin, destination: Rome, date: $06-10}
      - user: Actually make it the 12th
        call: SearchFlights
        arguments: {origin: Berlin, destination: Rome, date: $06-12}

  - name: events, then a flight there
    turns:
      - user: What's happening in Sydney in May?
        call: FindEvents
        arguments: {city: Sydney, month: May}
      - user: Nice. Get me a flight there from Singapore on May 8
        call: SearchFlights
        arguments: {origin: Singapore, destination: Sydney, date: $05-08}

  - name: typos
    turns:
      - user: i wnat a fligth from Amsterdm to Barcelona tomorow
        call: SearchFlights
        arguments: {origin: [Amsterdam, Amsterdm], destination: Barcelona, date: $today+1}
      - user: chepest one pls
        call: BookTicket
        row: {lowest: price_usd}
        then: approve

  - name: small talk only
    turns:
      - user: Hi there, how are you?
      - user: What can you do?
      - user: Tell me a joke

  - name: rejected, then another
    turns:
      - user: Can you look for flights to Miami from Denver on Monday?
        call: SearchFlights
        arguments: {origin: Denver, destination: Miami, date: $monday}
      - user: Book the last one
        call: BookTicket
        row: {position: 3}
        then: reject
      - user: Let's do the cheapest instead
        call: BookTicket
        row: {lowest: price_usd}
        then: approve

  - name: the earliest
    turns:
      - user: I have to be in Los Angeles the day after tomorrow
      - user: I'm in Chicago
        call: SearchFlights
        arguments: {origin: Chicago, destination: Los Angeles, date: $today+2}
      - user: Whichever leaves earliest
        call: BookTicket
        row: {lowest: departs}
        then: approve

  - name: a question about the results
    turns:
      - user: Show me flights from Dubai to Mumbai on 2 November
        call: SearchFlights
        arguments: {origin: Dubai, destination: Mumbai, date: $11-02}
      - user: How long does the first one take?
      - user: OK, book that first one
        call: BookTicket
        row: {position: 1}
        then: approve

  - name: a change of subject
    turns:
      - user: I need a plane ticket to Rome
      - user: Hold on, what events are on in Rome in July?
        call: FindEvents
        arguments: {city: Rome, month: July}

  - name: destination corrected after the search
    turns:
      - user: Search flights from New York to London on August 15
        call: SearchFlights
        arguments: {origin: New York, destination: London, date: $08-15}
      - user: What about to Paris instead?
        call: SearchFlights
        arguments: {origin: New York, destination: Paris, date: $08-15}

  - name: no booking wanted
    turns:
      - user: Any flights from Seattle to Denver in 3 days?
        call: SearchFlights
        arguments: {origin: Seattle, destination: Denver, date: $today+3}
      - user: No thanks, I'll think about it

  - name: bare answers
    turns:
      - user: book flight
      - user: Lisbon
      - user: Berlin
      - user: Dec 1
        call: SearchFlights
        arguments: {origin: Lisbon, destination: Berlin, date: $12-01}

  - name: events in two cities
    turns:
      - user: things to do in berlin
        call: FindEvents
        arguments: {city: Berlin}
      - user: And in Vienna?
        call: FindEvents
        arguments: {city: Vienna}

  - name: the date first
    turns:
      - user: I'd like to travel on Wednesday
      - user: I want to fly to Hong Kong from Bangkok
        call: SearchFlights
        arguments: {origin: Bangkok, destination: Hong Kong, date: $wednesday}
      - user: I'll go with the most expensive
        call: BookTicket
        row: {highest: price_usd}
        then: reject

  - name: greeting, then destination first
    turns:
      - user: Good morning!
      - user: I need to get to Tokyo
      - user: I'm leaving from Seattle on the 14th of April
        call: SearchFlights
        arguments: {origin: Seattle, destination: Tokyo, date: $04-14}
      - user: Book the second flight
        call: BookTicket
        row: {position: 2}
        then: approve

  - name: destination corrected before the search
    turns:
      - user: I'd like to fly from Madrid to Lisbon
      - user: Sorry, I meant Dublin, not Lisbon
      - user: in two weeks
        call: SearchFlights
        arguments: {origin: Madrid, destination: Dublin, date: $today+14}

  - name: events without a city
    turns:
      - user: Are there any fun events coming up?
      - user: In Toronto
        call: FindEvents
        arguments: {city: Toronto}

  - name: typed over an approval
    turns:
      - user: Paris to Vienna, September 21st
        call: SearchFlights
        arguments: {origin: Paris, destination: Vienna, date: $09-21}
      - user: Give me the least expensive one
        call: BookTicket
        row: {lowest: price_usd}
      - user: Wait, make it September 22
        call: SearchFlights
        arguments: {origin: Paris, destination: Vienna, date: $09-22}

  - name: airport codes
    turns:
      - user: SFO to JFK on Oct 5
        call: SearchFlights
        arguments: {origin: SFO, destination: JFK, date: $10-05}
      - user: option 3
        call: BookTicket
        row: {position: 3}
        then: approve

  - name: an aside while collecting
    turns:
      - user: Help me book a trip by plane
      - user: By the way, are you a robot?
      - user: From Stockholm to Athens
      - user: This coming Thursday
        call: SearchFlights
        arguments: {origin: Stockholm, destination: Athens, date: $thursday}

  - name: a long message
    turns:
      - user: My sister is getting married in Mexico City and I live in Boston, so I need a flight on February 20th.
        call: SearchFlights
        arguments: {origin: Boston, destination: Mexico City, date: $02-20}
      - user: The one for ${row2.price_usd} looks good
        call: BookTicket
        row: {position: 2}
        then: approve

  - name: concerts, then thanks
    turns:
      - user: Any concerts or festivals in Amsterdam this October?
        call: FindEvents
        arguments: {city: Amsterdam, month: October}
      - user: Cool, thank you!

  - name: greeting, then a full request
    turns:
    - user: hey
    - user: need to get from Dublin to Madrid on April 9th
      call: SearchFlights
      arguments:
        origin: Dublin
        destination: Madrid
        date: $04-09
    - user: go with the second option
      call: BookTicket
      row:
        position: 2
      then: approve
  - name: airport codes, again
    turns:
    - user: SEA to LAX tomorrow
      call: SearchFlights
      arguments:
        origin:
        - SEA
        - Seattle
        destination:
        - LAX
        - Los Angeles
        date: $today+1
    - user: book {row3.flight_id}
      call: BookTicket
      row:
        position: 3
      then: approve
  - name: origin corrected before the date
    turns:
    - user: I want to fly from Houston to Orlando
    - user: sorry, from Dallas not Houston
    - user: on Thursday
      call: SearchFlights
      arguments:
        origin: Dallas
        destination: Orlando
        date: $thursday
  - name: bored in a city
    turns:
    - user: I'll be in Copenhagen in September, anything fun going on?
      call: FindEvents
      arguments:
        city: Copenhagen
        month: September
    - user: cool, thanks!
  - name: a price question
    turns:
    - user: how much is a ticket from Nairobi to Cairo on March 18?
      call: SearchFlights
      arguments:
        origin: Nairobi
        destination: Cairo
        date: $03-18
    - user: ouch. ok never mind
  - name: destination first, in one breath
    turns:
    - user: I need to get to Tokyo on the 5th of August, I'm flying out of Vancouver
      call: SearchFlights
      arguments:
        origin: Vancouver
        destination: Tokyo
        date: $08-05
    - user: I'd like the one that leaves latest
      call: BookTicket
      row:
        highest: departs
      then: approve
  - name: a week away
    turns:
    - user: Flights from Munich to Stockholm a week from today please
      call: SearchFlights
      arguments:
        origin: Munich
        destination: Stockholm
        date: $today+7
    - user: Which airline is the cheapest one with?
    - user: Fine, book it
      call: BookTicket
      row:
        lowest: price_usd
      then: approve
  - name: events without a city, again
    turns:
    - user: Are there any good events coming up?
    - user: Melbourne
      call: FindEvents
      arguments:
        city: Melbourne
  - name: booked, then things to do
    turns:
    - user: one way, Denver to Nashville, March 12
      call: SearchFlights
      arguments:
        origin: Denver
        destination: Nashville
        date: $03-12
    - user: cheapest is fine
      call: BookTicket
      row:
        lowest: price_usd
      then: approve
    - user: What's on in Nashville in March?
      call: FindEvents
      arguments:
        city: Nashville
        month: March
  - name: are you a bot
    turns:
    - user: am I talking to a real person?
    - user: ok. can you book hotels too?
  - name: a day later
    turns:
    - user: miami to bogota in 5 days
      call: SearchFlights
      arguments:
        origin: Miami
        destination:
        - Bogota
        - Bogotá
        date: $today+5
    - user: anything the day after that?
      call: SearchFlights
      arguments:
        origin: Miami
        destination:
        - Bogota
        - Bogotá
        date: $today+6
  - name: rejected, then another day
    turns:
    - user: find flights from Delhi to Singapore on Feb 20
      call: SearchFlights
      arguments:
        origin: Delhi
        destination: Singapore
        date: $02-20
    - user: take the first
      call: BookTicket
      row:
        position: 1
      then: reject
    - user: wrong day, sorry. I meant Feb 21
      call: SearchFlights
      arguments:
        origin: Delhi
        destination: Singapore
        date: $02-21
  - name: a wedding
    turns:
    - user: My sister is getting married in Toronto and I need to fly out there
    - user: Leaving from Atlanta, on May 21
      call: SearchFlights
      arguments:
        origin: Atlanta
        destination: Toronto
        date: $05-21
    - user: whichever costs least
      call: BookTicket
      row:
        lowest: price_usd
      then: approve
  - name: terse with a dash
    turns:
    - user: Oslo - Prague, 14 Feb, what have you got?
      call: SearchFlights
      arguments:
        origin: Oslo
        destination: Prague
        date: $02-14
    - user: are any of those nonstop?
    - user: ok the first one then
      call: BookTicket
      row:
        position: 1
      then: approve
  - name: the way back
    turns:
    - user: Can I see flights from Vienna to Athens on June 3?
      call: SearchFlights
      arguments:
        origin: Vienna
        destination: Athens
        date: $06-03
    - user: and coming back on June 10?
      call: SearchFlights
      arguments:
        origin: Athens
        destination: Vienna
        date: $06-10
  - name: month changed
    turns:
    - user: any festivals in Lisbon in June
      call: FindEvents
      arguments:
        city: Lisbon
        month: June
    - user: hm what about october
      call: FindEvents
      arguments:
        city: Lisbon
        month: October
  - name: rejected and left
    turns:
    - user: pls find a flight Zurich to Istanbul on Tuesday
      call: SearchFlights
      arguments:
        origin: Zurich
        destination: Istanbul
        date: $tuesday
    - user: Book me on the cheapest flight
      call: BookTicket
      row:
        lowest: price_usd
      then: reject
    - user: Sorry, I need to check with my boss first
  - name: lower case and typos
    turns:
    - user: hi i ned a flihgt to chicago
    - user: from phoenix
    - user: tommorow
      call: SearchFlights
      arguments:
        origin: Phoenix
        destination: Chicago
        date: $today+1
    - user: 2nd one
      call: BookTicket
      row:
        position: 2
      then: approve
  - name: off topic first
    turns:
    - user: do I need an umbrella in London usually? lol
    - user: anyway I want to fly there from Boston on April 2
      call: SearchFlights
      arguments:
        origin: Boston
        destination: London
        date: $04-02
  - name: origin changed after the search
    turns:
    - user: Show me what flies from Brussels to Rome on July 7
      call: SearchFlights
      arguments:
        origin: Brussels
        destination: Rome
        date: $07-07
    - user: could you check from Amsterdam instead
      call: SearchFlights
      arguments:
        origin: Amsterdam
        destination: Rome
        date: $07-07
    - user: the third one looks good
      call: BookTicket
      row:
        position: 3
      then: approve
  - name: corrected within the message
    turns:
    - user: I want a flight from Seoul to Bangkok on Monday, no wait, Wednesday
      call: SearchFlights
      arguments:
        origin: Seoul
        destination: Bangkok
        date: $wednesday
    - user: thanks, I'll get back to you
  - name: a long polite message
    turns:
    - user: Good morning! I hope you can help. I live in Manchester and I've got a conference in Geneva, so I would need to fly on 23 September. What are my options?
      call: SearchFlights
      arguments:
        origin: Manchester
        destination: Geneva
        date: $09-23
    - user: Lovely. Please reserve {row1.flight_id} for me.
      call: BookTicket
      row:
        position: 1
      then: approve
  - name: two details, then one
    turns:
    - user: Looking to fly out of Helsinki on Friday
    - user: Warsaw
      call: SearchFlights
      arguments:
        origin: Helsinki
        destination: Warsaw
        date: $friday
    - user: give me the earliest departure
      call: BookTicket
      row:
        lowest: departs
      then: approve
  - name: from events to flights
    turns:
    - user: what can I do in New Orleans in February?
      call: FindEvents
      arguments:
        city: New Orleans
        month: February
    - user: Sounds great, I'd like to fly there
    - user: from Detroit, Feb 9
      call: SearchFlights
      arguments:
        origin: Detroit
        destination: New Orleans
        date: $02-09
