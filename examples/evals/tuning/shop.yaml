# Model-written, model-labelled conversations. The built-in model was tuned on these.
agent: ../../shop_agent.yaml
conversations:
  - name: best reviewed sleeping bag
    turns:
      - user: I'm after a sleeping bag, nothing over $150
        call: SearchProducts
        arguments: {query: ~sleeping bag, max_price: 150}
      - user: I'll go with the one that has the best reviews
        call: PlaceOrder
        row: {highest: rating}
        then: approve
  - name: parcel has not turned up
    turns:
      - user: hey, ordered some stuff last week and it still hasnt shown up
      - user: A-60418
        call: TrackOrder
        arguments: {order_id: A-60418}
      - user: ok that's not too bad, thanks
  - name: boots that pinch
    turns:
      - user: The boots from order A-27735 are too small, I'd like to send them back
        call: ReturnOrder
        arguments: {order_id: A-27735, reason: wrong size}
        then: approve
  - name: return with details to follow
    turns:
      - user: I need to return something
      - user: order no. is A-91046
      - user: the lantern glass was cracked when I opened the box
        call: ReturnOrder
        arguments: {order_id: A-91046, reason: damaged}
        then: approve
  - name: headlamps for the scouts
    turns:
      - user: Do you sell headlamps? Taking some scouts camping next month
        call: SearchProducts
        arguments: {query: [~headlamp, ~head lamp]}
      - user: 4 of the Summit ones please
        call: PlaceOrder
        arguments: {quantity: 4}
        row: {position: 2}
        then: reject
      - user: wait, two more kids signed up. make it 6
        call: PlaceOrder
        arguments: {quantity: 6}
        row: {position: 2}
        then: approve
  - name: stove ordered and tracked
    turns:
      - user: Looking for a camping stove
        call: SearchProducts
        arguments: {query: ~stove}
      - user: The first one looks good, I'll have that
        call: PlaceOrder
        row: {position: 1}
        then: approve
      - user: When will it get here?
        call: TrackOrder
        arguments: {order_id: '{result.order_id}'}
  - name: mistyped order number and then a jacket
    turns:
      - user: Status of order A-33890 please
        call: TrackOrder
        arguments: {order_id: A-33890}
      - user: oops typed that wrong, its A-33980
        call: TrackOrder
        arguments: {order_id: A-33980}
      - user: while I'm here, got any rain jackets?
        call: SearchProducts
        arguments: {query: ~rain jacket}
  - name: the limit added later
    turns:
      - user: do you sell backpacks
        call: SearchProducts
        arguments: {query: [backpacks, backpack]}
      - user: Anything below 80 dollars?
        call: SearchProducts
        arguments: {query: [backpacks, backpack], max_price: 80}
  - name: in portuguese a parcel and its return
    turns:
      - user: Olá, onde está a minha encomenda A-55120?
        call: TrackOrder
        arguments: {order_id: A-55120}
      - user: E quero devolver a A-48007, chegou partida
        call: ReturnOrder
        arguments: {order_id: A-48007, reason: damaged}
        then: approve
  - name: back to the tents
    turns:
      - user: show me tents
        call: SearchProducts
        arguments: {query: ~tent}
      - user: and hammocks?
        call: SearchProducts
        arguments: {query: ~hammock}
      - user: I'll stick with a tent. Order the cheapest one
        call: PlaceOrder
        row: {list: 1, lowest: price}
        then: approve
      - user: can you text me when it ships
  - name: two parcels at once
    turns:
      - user: where are my orders A-70211 and A-70388?
        calls:
          - {call: TrackOrder, arguments: {order_id: A-70211}}
          - {call: TrackOrder, arguments: {order_id: A-70388}}
      - user: please change the delivery address on the second one to my office
  - name: poles for two walkers
    turns:
      - user: My knees are done for. Do you have trekking poles for 80 dollars or less?
        call: SearchProducts
        arguments: {query: ~pole, max_price: 80}
      - user: I'll take two of the top rated
        call: PlaceOrder
        arguments: {quantity: 2}
        row: {highest: rating}
        then: approve
  - name: the kayak from before
    turns:
      - user: what kayaks do you stock
        call: SearchProducts
        arguments: {query: ~kayak}
      - user: and what about paddleboards
        call: SearchProducts
        arguments: {query: ~paddle}
      - user: hmm ok, just order me one of the Trailhead kayak
        call: PlaceOrder
        row: {list: 1, position: 3}
        then: approve
  - name: gloves in french
    turns:
      - user: Bonjour, je souhaite renvoyer un article
      - user: Commande A-39264, les gants sont trop grands
        call: ReturnOrder
        arguments: {order_id: A-39264, reason: wrong size}
        then: approve
  - name: an invoice by email
    turns:
      - user: A-81577 - has this shipped yet??
        call: TrackOrder
        arguments: {order_id: A-81577}
      - user: good. I need the VAT invoice for it emailed to me for expenses
  - name: binoculars and not a compass
    turns:
      - user: hi, after a compass
        call: SearchProducts
        arguments: {query: ~compass}
      - user: scrap that, turns out we own one. binoculars, max 120
        call: SearchProducts
        arguments: {query: ~binocular, max_price: 120}
      - user: cheers, I'll have a think
